"""pytest's `-k` expressions: words joined by `and`, `or`, `not` and parentheses."""

import re
from collections.abc import Callable

from farm.support.exits import Mistake

Matcher = Callable[[str], bool]


def words(expression: str) -> list[str]:
    return [
        word for word in re.findall(r"[^\s()]+", expression) if word not in ("and", "or", "not")
    ]


def matcher(expression: str) -> Matcher:
    """Parse an expression into a test of ids. A word matches as a substring, ignoring case."""
    tokens = re.findall(r"[()]|[^\s()]+", expression)[::-1]

    def fail(wanted: str) -> Mistake:
        found = f"`{tokens[-1]}`" if tokens else "the end"
        return Mistake(f"-k {expression!r}: expected {wanted}, found {found}")

    def take(token: str) -> bool:
        if not tokens or tokens[-1] != token:
            return False
        tokens.pop()
        return True

    def chain(word: str, operand: Callable[[], Matcher]) -> list[Matcher]:
        parts = [operand()]
        while take(word):
            parts.append(operand())
        return parts

    def either() -> Matcher:
        parts = chain("or", both)
        return lambda text: any(part(text) for part in parts)

    def both() -> Matcher:
        parts = chain("and", single)
        return lambda text: all(part(text) for part in parts)

    def single() -> Matcher:
        if take("not"):
            inner = single()
            return lambda text: not inner(text)
        if take("("):
            inner = either()
            if not take(")"):
                raise fail("`)`")
            return inner
        if not tokens or tokens[-1] in ("and", "or", ")"):
            raise fail("a word")
        word = tokens.pop().lower()
        return lambda text: word in text.lower()

    if not tokens:
        return lambda _: True
    whole = either()
    if tokens:
        raise fail("`and`, `or` or the end")
    return whole
