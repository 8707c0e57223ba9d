"""The `farm` command's entry. Most of a short run is start-up, so that is made quick here."""

import gc
import os
import sys
from contextlib import suppress


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and little garbage
    # A closed standard stream's number would go to the next file that is opened.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    if not sys.stdout:
        print("farm: standard output is closed; send it to /dev/null instead", file=sys.stderr)
        sys.exit(2)
    if sys.argv[1:2] == ["run"]:
        from farm.execution.isolation.template import start_ahead

        with suppress(OSError):  # the run meets the same trouble, and reports it
            start_ahead()
    from farm import cli

    try:
        cli.main()
    finally:
        gc.freeze()  # or the interpreter's shutdown would walk them all


if __name__ == "__main__":
    main()
