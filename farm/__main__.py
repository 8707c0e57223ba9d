"""The `farm` command's entry. Most of a short run is start-up, so that is made quick here."""

import gc
import sys
from contextlib import suppress


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and little garbage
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
