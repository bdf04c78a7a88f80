"""The command `netgraft`, and `python -m netgraft`."""

import os
import signal
import sys

from netgraft._process import executable


def main() -> None:
    # Python ignores this signal, and the executable would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = executable()
    # NETGRAFT may name a wrapper of this very command, which must then find the executable itself.
    os.environ.pop("NETGRAFT", None)
    os.execv(program, sys.argv)


if __name__ == "__main__":
    main()
