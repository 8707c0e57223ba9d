"""Reads what a program's file offers to call, with its format's own parser.

Each step returns an outline, whose `functions` has the arguments of each function by its name. An
argument is a tensor's `shape` and `dtype`, with None for an unknown size, or else only a `type`.

A parser is imported by the step that uses it, so that no other step is forked with it loaded.
"""

from typing import Any

Outline = dict[str, Any]
Argument = dict[str, Any]
