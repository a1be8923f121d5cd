"""Usage: paced.py COMMAND...

Executes COMMAND as a rank, and writes its process id to HOST.pid. Until the job restarts, it reads the rank's output
ever more slowly. So a run that logs every step lasts minutes at no cost, and a signal finds it unfinished on any
machine.
"""

import fcntl
import os
import signal
import sys
import time

UNDELAYED_LINES = 15


def relay(pipe):
    for number in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    lines = 0
    while written := os.read(pipe, 4096):
        os.write(1, written)
        lines += written.count(b"\n")
        if lines > UNDELAYED_LINES and written.startswith(b"step"):
            time.sleep(0.1 * 1.07 ** (lines - UNDELAYED_LINES))


with open(f"{os.uname().nodename}.pid", "w") as file:
    file.write(str(os.getpid()))
if "SLURM_RESTART_COUNT" not in os.environ and os.environ.get("RINGFUSE_RESTART_COUNT", "0") == "0":
    # The pipe holds one write, so the rank blocks until the relay has read it.
    reader, writer = os.pipe2(os.O_DIRECT | os.O_CLOEXEC)
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1)
    if os.fork() == 0:
        os.close(writer)
        relay(reader)
        sys.exit()
    os.dup2(writer, 1)
os.execvp(sys.argv[1], sys.argv[1:])
