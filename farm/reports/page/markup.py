"""Builds HTML and SVG. Every string is escaped, unless it was built here."""

from html import escape

from farm.support.text import printable


class Markup(str):
    """HTML or SVG that is already escaped."""


def tag(name: str, *children: str, **attributes: object) -> Markup:
    """Return an element, with its attributes and text children escaped.

    An attribute is spelled `class_` for class, and `aria_label` for aria-label.
    """
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escape(str(value))}"'
        for key, value in attributes.items()
    )
    inside = "".join(map(_as_markup, children))
    return Markup(f"<{name}{listed}>{inside}</{name}>")


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.2f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 3600:.1f} h"


def _as_markup(child: str) -> str:
    return child if isinstance(child, Markup) else _escape(child)


def _escape(text: str) -> str:
    return escape(printable(text))
