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
    """The new text is read back, and must differ from the old in its known entries alone."""
    document = known.document
    wanted = [new for at, old in enumerate(known.written) for new in replaced.get(at, [old])]
    with tempfile.TemporaryDirectory(prefix="farm-") as folder, suppress(Mistake, ValueError):
        trial = Path(folder, "trial.yaml")
        trial.write_bytes(content := edited(document, replaced, added))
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
    """The file with each entry at an index of `replaced` giving way to those listed there."""
    root, content = document.root, document.path.read_bytes()
    if not isinstance(root, MappingNode):  # it is empty, or has only comments
        return content + b"\n" * (content[-1:] not in b"\n") + new_file(added)
    text = content.decode("utf-8-sig")
    newline = "\r\n" if "\r\n" in text else "\n"
    key, value = entries(root).get("known", (None, None))
    items = value.value if isinstance(value, SequenceNode) else []
    if root.flow_style or (items and value and value.flow_style):  # type: ignore[attr-defined]
        edits = [_flow_edit(text, root, value, items, replaced, added)]
    else:
        edits = _block_edits(text, root, key, value, items, replaced, added)
    pieces, at = [], 0
    for start, end, new in sorted(edits):
        pieces += [text[at:start], new.replace("\r\n", "\n").replace("\n", newline)]
        at = end
    return "".join([*pieces, text[at:]]).encode(
        "utf-8-sig" if content.startswith(BOM_UTF8) else "utf-8"
    )


def _flow_edit(
    text: str,
    root: Node,
    value: Node | None,
    items: list[Node],
    replaced: dict[int, list[Entry]],
    added: list[Entry],
) -> tuple[int, int, str]:
    parts: list[str] = []
    for at, item in enumerate(items):
        kept = [text[item.start_mark.index : item.end_mark.index]]
        parts += map(_to_json, replaced[at]) if at in replaced else kept
    listed = "[" + ",".join(f"\n  {part}" for part in [*parts, *map(_to_json, added)]) + "]"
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
    model = value if items else entries(root).get("cases", (None, None))[1]
    is_block = isinstance(model, SequenceNode) and not model.flow_style
    indent = " " * (model.start_mark.column if model and is_block else 2)

    def block(new: list[Entry], at: int) -> str:
        opening = "" if text[at - 1] == "\n" else "\n"
        return opening + textwrap.indent(to_yaml(new), indent) if new else ""

    if key is None or value is None:
        end = root.end_mark.index
        opening = "" if text[end - 1] == "\n" else "\n"
        return [(end, end, f"{opening}known:\n{textwrap.indent(to_yaml(added), indent)}")]
    line_end = _next_line(text, key.end_mark.index)
    if not items:  # `known:`, or `known: []`
        empty = (text.index(":", key.end_mark.index) + 1, value.end_mark.index, "")
        return [
            (line_end, line_end, block(added, line_end)),
            *([empty] if value.value != "" else []),
        ]

    starts = [text.rfind("\n", 0, text.rfind("-", 0, item.start_mark.index)) + 1 for item in items]
    limit = value.end_mark.index - (
        value.end_mark.column if value.end_mark.index < len(text) else 0
    )
    ends = [_before_comments(text, end) for end in [*starts[1:], limit]]
    edits = [(starts[at], ends[at], block(new, starts[at])) for at, new in replaced.items()]
    edits.append((ends[-1], ends[-1], block(added, ends[-1])))
    is_emptied = not added and len(replaced) == len(items) and not any(replaced.values())
    if is_emptied and "cases" in entries(root):
        edits.append((key.start_mark.index, line_end, ""))
    return edits


def _next_line(text: str, at: int) -> int:
    return text.find("\n", at) + 1 or len(text)


def _before_comments(text: str, end: int) -> int:
    """Blank lines and comments between two entries belong to neither."""
    while text[(start := text.rfind("\n", 0, end - 1) + 1) : end].strip()[:1] in ("", "#"):
        end = start
    return end
