"""Shrinks lists and pass pipelines for as long as something holds of them."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from farm_runners.protocol.mlir_text import split

T = TypeVar("T")


def shrink_list(items: Sequence[T], holds: Callable[[list[T]], bool]) -> list[T]:
    """Drops runs of items from the end backwards: all of them, then halves, down to single ones."""
    kept, run = list(items), len(items)
    while kept and run:
        before = len(kept)
        for end in range(len(kept), 0, -run):
            if holds(fewer := kept[: max(end - run, 0)] + kept[end:]):
                kept = fewer
        run = (run + 1) // 2 if run > 1 else int(len(kept) < before)
    return kept


def shrink_pipeline(pipeline: str, holds: Callable[[str], bool]) -> str:
    """Its passes, then those nested in them, then their options and patterns."""
    return _shrink_joined(pipeline, ",", holds, _shrink_pass)


def shrink_argument(argument: str, holds: Callable[[str], bool]) -> str:
    return _shrink_within(r"--?(?:[\w-]*pipeline|p)=(.*)", argument, holds, shrink_pipeline)


Shrinker = Callable[[str, Callable[[str], bool]], str]


def shrink_each(
    items: Sequence[str], holds: Callable[[list[str]], bool], shrink: Shrinker
) -> list[str]:
    """Drops items, and then shrinks each that is left."""
    kept = shrink_list(items, holds)
    for at in range(len(kept)):

        def holds_with(item: str, at: int = at) -> bool:
            return holds([*kept[:at], item, *kept[at + 1 :]])

        kept[at] = shrink(kept[at], holds_with)
    return kept


def _shrink_joined(
    text: str, separator: str, holds: Callable[[str], bool], shrink: Shrinker
) -> str:
    parts = split(text, separator)
    kept = shrink_each(parts, lambda fewer: holds(separator.join(fewer)), shrink)
    return text if kept == parts else separator.join(kept)


def _shrink_within(pattern: str, text: str, holds: Callable[[str], bool], shrink: Shrinker) -> str:
    """Shrinks the part of the text that is the pattern's group."""
    if not (found := re.fullmatch(pattern, text, re.DOTALL)):
        return text
    head, tail = text[: found.start(1)], text[found.end(1) :]
    return head + shrink(found[1], lambda part: holds(head + part + tail)) + tail


def _shrink_pass(text: str, holds: Callable[[str], bool]) -> str:
    text = _shrink_within(r"[\w.-]+\s*\((.*)\)", text, holds, shrink_pipeline)
    return _shrink_within(r"[\w.-]+\s*\{(.*)\}", text, holds, _shrink_options)


def _shrink_options(text: str, holds: Callable[[str], bool]) -> str:
    return _shrink_joined(
        text, " ", holds, lambda t, h: _shrink_within("patterns=(.*)", t, h, _shrink_patterns)
    )


def _shrink_patterns(text: str, holds: Callable[[str], bool]) -> str:
    return _shrink_joined(text, ";", holds, lambda pattern, _: pattern)
