"""Builds HTML and SVG in which every string is text, unless it was built here."""

from html import escape

from farm.support.text import printable

# Each tone has a colour, a symbol and a texture of its own, in page.css.
_TONES = {
    "PASS": "pass",
    "COMPILED": "compiled",
    "SKIPPED": "skipped",
    "XFAIL": "known",
    "BROKEN": "broken",
}


class Markup(str):
    """Already escaped."""


def tag(name: str, *children: str, **attributes: object) -> Markup:
    """An attribute is spelled `class_` for class, and `aria_label` for aria-label."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escape(str(value))}"'
        for key, value in attributes.items()
    )
    inside = "".join(child if isinstance(child, Markup) else _escape(child) for child in children)
    return Markup(f"<{name}{listed}>{inside}</{name}>")


def tone(label: str) -> str:
    return _TONES.get(label, "act")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{2 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _escape(text: str) -> str:
    return escape(printable(text))
