"""Exit statuses, and the exceptions that end a command with one."""

import difflib
from collections.abc import Iterable
from enum import IntEnum


class Exit(IntEnum):
    """The exit statuses of the `farm` command."""

    OK = 0
    ACT = 1
    MISTAKE = 2
    NO_ANSWER = 3


class Mistake(Exception):
    """What the user typed or wrote is wrong, and nothing ran. Each argument is one mistake."""


class NoAnswer(Exception):
    """The host cannot do what was asked."""


class Interrupted(BaseException):
    """Ctrl-C or SIGTERM stopped the command."""

    def __init__(self, signal_number: int) -> None:
        self.exit_status = 128 + signal_number


def suggest(word: object, choices: Iterable[str]) -> str:
    """Return a hint for a word that is not among the choices: the nearest one, or a list."""
    options = list(dict.fromkeys(choices))
    folded = {option.casefold(): option for option in options}
    if nearest := difflib.get_close_matches(str(word).casefold(), folded, n=1):
        return f"did you mean `{folded[nearest[0]]}`?"
    if not options:
        return "there are none to choose from"
    return f"choose from {', '.join(options[:30])}"
