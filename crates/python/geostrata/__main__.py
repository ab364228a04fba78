"""The `strata` command."""

import signal
import sys

from geostrata import _native


def main() -> None:
    # Python's own handler would only run after the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.command(["strata", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
