"""The `ringfuse` command, which is a native program inside the package."""

import os
import signal
import sys

from ringfuse._library import native_file


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    command = native_file("bin/ringfuse")
    os.execv(command, [str(command), *sys.argv[1:]])


if __name__ == "__main__":
    main()
