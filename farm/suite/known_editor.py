"""Changes a file's `known` list in its text, so that every other byte stays as it was."""

import json
import tempfile
import textwrap
from codecs import BOM_UTF8
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from yaml import MappingNode, Node, SequenceNode

from farm.suite.known import KnownList
from farm.suite.schema import KnownInFile
from farm.support.documents import Document, entries
from farm.support.exits import Mistake
from farm.support.files import shown
from farm.support.yaml12 import to_yaml

Entry = dict[str, Any]
_to_json = partial(json.dumps, ensure_ascii=False)


def new_file(added: list[Entry]) -> bytes:
    return to_yaml({"known": added}).encode()


def checked_edit(known: KnownList, replaced: dict[int, list[Entry]], added: list[Entry]) -> bytes:
    """Return the edited file, after checking that only its known entries have changed."""
    document = known.document
    wanted: list[Entry] = []
    for at, old in enumerate(known.written):
        wanted += replaced.get(at, [old])
    with tempfile.TemporaryDirectory(prefix="farm-") as folder, suppress(Mistake, ValueError):
        trial = Path(folder, "trial.yaml")
        content = edited(document, replaced, added)
        trial.write_bytes(content)
        data = Document(trial).data or {}
        found = list(map(KnownInFile.model_validate, data.pop("known", None) or []))
        rest = {key: value for key, value in (document.data or {}).items() if key != "known"}
        is_as_wanted = found == list(map(KnownInFile.model_validate, wanted + added))
        if is_as_wanted and repr(data) == repr(rest):
            return content
    raise Mistake(
        f"{shown(document.path)}: cannot edit its `known` safely, so nothing was written."
        " Is it UTF-8, with no anchor in an entry that must go?"
    )


def edited(document: Document, replaced: dict[int, list[Entry]], added: list[Entry]) -> bytes:
    """Return the file's content with its `known` list edited.

    The entry at each index in `replaced` gives way to those listed there, and `added` go last.
    """
    root = document.root
    content = document.path.read_bytes()
    if not isinstance(root, MappingNode):  # it is empty, or has only comments
        if content and not content.endswith(b"\n"):
            content += b"\n"
        return content + new_file(added)
    text = content.decode("utf-8-sig")
    newline = "\r\n" if "\r\n" in text else "\n"
    key, value = entries(root).get("known", (None, None))
    items = value.value if isinstance(value, SequenceNode) else []
    if root.flow_style or (items and value and value.flow_style):  # type: ignore[attr-defined]
        edits = [_flow_edit(text, root, value, items, replaced, added)]
    else:
        edits = _block_edits(text, root, key, value, items, replaced, added)
    pieces = []
    at = 0
    for start, end, new in sorted(edits):
        pieces += [text[at:start], new.replace("\r\n", "\n").replace("\n", newline)]
        at = end
    pieces.append(text[at:])
    encoding = "utf-8-sig" if content.startswith(BOM_UTF8) else "utf-8"
    return "".join(pieces).encode(encoding)


def _flow_edit(
    text: str,
    root: Node,
    value: Node | None,
    items: list[Node],
    replaced: dict[int, list[Entry]],
    added: list[Entry],
) -> tuple[int, int, str]:
    """Return the start, the end and the new text of the one edit to a list in flow style."""
    parts: list[str] = []
    for at, item in enumerate(items):
        if at in replaced:
            parts += map(_to_json, replaced[at])
        else:
            parts.append(text[item.start_mark.index : item.end_mark.index])
    parts += map(_to_json, added)
    listed = "[" + ",".join(f"\n  {part}" for part in parts) + "]"
    if value is None:
        return root.start_mark.index + 1, root.start_mark.index + 1, f'"known": {listed},'
    return value.start_mark.index, value.end_mark.index, listed


def _block_edits(
    text: str,
    root: MappingNode,
    key: Node | None,
    value: Node | None,
    items: list[Node],
    replaced: dict[int, list[Entry]],
    added: list[Entry],
) -> list[tuple[int, int, str]]:
    """Return the start, the end and the new text of each edit to a list in block style."""
    # New entries are indented like the existing ones, or else like the cases.
    example = value if items else entries(root).get("cases", (None, None))[1]
    indent = "  "
    if isinstance(example, SequenceNode) and not example.flow_style:
        indent = " " * example.start_mark.column

    def block(new: list[Entry], at: int) -> str:
        if not new:
            return ""
        opening = "" if text[at - 1] == "\n" else "\n"
        return opening + textwrap.indent(to_yaml(new), indent)

    if key is None or value is None:
        end = root.end_mark.index
        opening = "" if text[end - 1] == "\n" else "\n"
        return [(end, end, f"{opening}known:\n{textwrap.indent(to_yaml(added), indent)}")]
    line_end = _next_line(text, key.end_mark.index)
    if not items:  # `known:`, or `known: []`
        after_colon = text.index(":", key.end_mark.index) + 1
        edits = [(line_end, line_end, block(added, line_end))]
        if value.value != "":
            edits.append((after_colon, value.end_mark.index, ""))
        return edits

    starts = [_start_of_item(text, item) for item in items]
    limit = value.end_mark.index
    if limit < len(text):
        limit -= value.end_mark.column
    ends = [_before_comments(text, end) for end in [*starts[1:], limit]]
    edits = [(starts[at], ends[at], block(new, starts[at])) for at, new in replaced.items()]
    edits.append((ends[-1], ends[-1], block(added, ends[-1])))
    is_emptied = not added and len(replaced) == len(items) and not any(replaced.values())
    if is_emptied and "cases" in entries(root):
        edits.append((key.start_mark.index, line_end, ""))
    return edits


def _start_of_item(text: str, item: Node) -> int:
    """Return the start of the line that has a list item's dash."""
    dash = text.rfind("-", 0, item.start_mark.index)
    return text.rfind("\n", 0, dash) + 1


def _next_line(text: str, at: int) -> int:
    newline = text.find("\n", at)
    return len(text) if newline < 0 else newline + 1


def _before_comments(text: str, end: int) -> int:
    """Move an entry's end back over blank lines and comments, which belong to no entry."""
    while True:
        start = text.rfind("\n", 0, end - 1) + 1
        line = text[start:end].strip()
        if line and not line.startswith("#"):
            return end
        end = start
