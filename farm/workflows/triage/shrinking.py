"""Shrinks lists and pass pipelines for as long as a predicate holds."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from farm_runners.protocol.mlir_text import split

T = TypeVar("T")


def shrink_list(items: Sequence[T], holds: Callable[[list[T]], bool]) -> list[T]:
    """Drop as many items as possible while `holds` is true of the rest, and return the rest.

    Chunks are dropped from the end backwards: all the items, then halves, down to single ones.
    """
    kept = list(items)
    chunk = len(items)
    while kept:
        before = len(kept)
        for end in range(len(kept), 0, -chunk):
            fewer = kept[: max(end - chunk, 0)] + kept[end:]
            if holds(fewer):
                kept = fewer
        if chunk > 1:
            chunk = (chunk + 1) // 2
        elif len(kept) == before:  # no single item can be dropped
            break
    return kept


def shrink_pipeline(pipeline: str, holds: Callable[[str], bool]) -> str:
    """Shrink a pipeline's passes, then those nested in them, then their options and patterns."""
    return _shrink_joined(pipeline, ",", holds, _shrink_pass)


def shrink_argument(argument: str, holds: Callable[[str], bool]) -> str:
    """Shrink the pipeline in a command-line argument such as `--pass-pipeline=`, if it has one."""
    return _shrink_within(r"--?(?:[\w-]*pipeline|p)=(.*)", argument, holds, shrink_pipeline)


Shrinker = Callable[[str, Callable[[str], bool]], str]


def shrink_each(
    items: Sequence[str], holds: Callable[[list[str]], bool], shrink: Shrinker
) -> list[str]:
    """Drop items, and then shrink each that is left."""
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
    """Shrink the part of the text that the pattern's group matches."""
    found = re.fullmatch(pattern, text, re.DOTALL)
    if not found:
        return text
    head, tail = text[: found.start(1)], text[found.end(1) :]
    return head + shrink(found[1], lambda part: holds(head + part + tail)) + tail


def _shrink_pass(text: str, holds: Callable[[str], bool]) -> str:
    text = _shrink_within(r"[\w.-]+\s*\((.*)\)", text, holds, shrink_pipeline)
    return _shrink_within(r"[\w.-]+\s*\{(.*)\}", text, holds, _shrink_options)


def _shrink_options(text: str, holds: Callable[[str], bool]) -> str:
    return _shrink_joined(text, " ", holds, _shrink_option)


def _shrink_option(text: str, holds: Callable[[str], bool]) -> str:
    return _shrink_within("patterns=(.*)", text, holds, _shrink_patterns)


def _shrink_patterns(text: str, holds: Callable[[str], bool]) -> str:
    return _shrink_joined(text, ";", holds, lambda pattern, _: pattern)
