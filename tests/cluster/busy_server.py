"""Usage: busy_server.py HOST SECONDS

On HOST it listens and does nothing else. On other hosts it connects many times at once, and sends all that it can.
"""

import contextlib
import os
import socket
import sys
import time
from pathlib import Path

host, seconds = sys.argv[1], float(sys.argv[2])
if os.uname().nodename == host:
    server = socket.create_server((host, 5000), backlog=1)
    Path("listening").touch()
    time.sleep(seconds + 1)
else:
    while not Path("listening").exists():
        time.sleep(0.1)
    clients = [socket.socket() for _ in range(40)]
    for client in clients:
        client.setblocking(False)
        client.connect_ex((host, 5000))
    for _ in range(int(2 * seconds)):
        time.sleep(0.5)
        for client in clients:
            with contextlib.suppress(OSError):
                client.send(bytes(1 << 20))
