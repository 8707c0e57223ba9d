"""YAML files, read so that every mistake in one can be named by file, line and key."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from yaml import MappingNode, MarkedYAMLError, Node, ScalarNode, SequenceNode, YAMLError
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.events import CollectionEndEvent, CollectionStartEvent, MappingStartEvent, NodeEvent

from farm.support import yaml12
from farm.support.exits import Mistake, suggest
from farm.support.files import shown

MAX_FILE_BYTES = 8 << 20
MAX_VALUES = 2_000_000

Keys = Sequence[str | int]
M = TypeVar("M", bound=BaseModel)

# Under these keys `3.10` and `010` are strings, to be passed on as they were typed.
_TEXT_KEYS = {
    *("args", "case", "command", "compile", "description", "entry", "env", "flags", "name"),
    *("reason", "run", "suite", "tags"),
}
_DATA_KEYS = {"matrix", "params"}
_PASTE_ERRORS = {
    r"^ *\t": "a tab indents this line; use spaces",
    r"(^ *-?|:)\xa0": "this line has a no-break space (U+00A0); use a plain one",
    r"^```": "this line is a Markdown fence; remove it",
}
_PLAIN_WORDS = {
    "tuple_type": "must be a list",
    "dict_type": "must be a mapping",
    "model_type": "must be a mapping",
    "string_type": "must be text",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
    "missing": "is required",
}


class Model(BaseModel):
    """The base of the models that users write. They are frozen, and refuse unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Document:
    """A parsed YAML file, which collects the mistakes found in it with their lines."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.mistakes: dict[str, int] = {}  # each with its line
        try:
            self.root = self._compose()
            self.data: Any = self._convert(self.root, None) if self.root else None
        except MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            problem = " ".join(filter(None, [error.context, error.problem]))
            line, problem = self._find_paste_error(line) or (line, problem)
            raise Mistake(f"{shown(path)}:{line}: not valid YAML: {problem}") from None
        except YAMLError as error:
            problem = str(error).splitlines()[0]
            raise Mistake(f"{shown(path)}: not UTF-8 text ({problem})") from None
        except RecursionError:
            raise Mistake(f"{shown(path)}: nested too deeply, or an alias holds itself") from None
        except (OSError, ValueError) as error:
            raise Mistake(f"{shown(path)}: {getattr(error, 'strerror', error)}") from None

    def _find_paste_error(self, line: int) -> tuple[int, str] | None:
        """Return the line and description of a copy-and-paste error, such as a tab, if any.

        The parser fails on such a line, or on the next, with a message that does not name the
        cause.
        """
        texts = dict(enumerate(self.path.read_text("utf-8-sig", "replace").split("\n"), 1))
        for at in (line, line - 1):
            for pattern, cause in _PASTE_ERRORS.items():
                if re.search(pattern, texts.get(at, "")):
                    return at, cause
        return None

    def _compose(self) -> Node | None:
        with self.path.open("rb") as file:  # a pipe or a device has no size to ask for
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB: split it")
        if _writes_too_many_values(content):
            raise ValueError(f"has more than the limit of {MAX_VALUES:,} values: split it")
        root = yaml12.compose(content)
        if root and _expanded_size(root, {}) > MAX_VALUES:
            raise ValueError(f"its aliases expand to more than the limit of {MAX_VALUES:,} values")
        return root

    def _convert(self, node: Node, as_text: bool | None) -> Any:
        """Convert a node to Python values. `as_text` is None until an outer key decides it."""
        if isinstance(node, SequenceNode):
            return [self._convert(item, as_text) for item in node.value]
        if isinstance(node, MappingNode):
            self._note_repeated_keys(node)
            mapping = {}
            for name, (_, value) in entries(node).items():
                value_as_text = _holds_text(name) if as_text is None else as_text
                mapping[name] = self._convert(value, value_as_text)
            return mapping
        if as_text and node.value:
            return node.value
        return yaml12.value_of(node)

    def _note_repeated_keys(self, mapping: MappingNode) -> None:
        seen = set()
        for key, _ in mapping.value:
            name = str(key.value)
            if name in seen and name != "<<":
                self._note(key.start_mark.line + 1, name, "this key is repeated")
            seen.add(name)

    def locate(self, keys: Keys) -> tuple[int, str]:
        """Return the line of the deepest of these keys in the file, and their path, as `a.b[0]`."""
        node = self.root
        line = 0
        spelling = ""
        for key in keys:
            if isinstance(key, str):
                spelling += f".{key}"
                entry = entries(node).get(key) if isinstance(node, MappingNode) else None
                if entry:
                    key_node, node = entry
                    line = key_node.start_mark.line
            elif isinstance(node, SequenceNode) and key < len(node.value):
                node = node.value[key]
                spelling += f"[{key}]"
                line = node.start_mark.line
        return line + 1, spelling.removeprefix(".")

    def complain(self, keys: Keys, problem: str) -> None:
        """Record a mistake at these keys, for `raise_mistakes` to raise."""
        self._note(*self.locate(keys), problem)

    def _note(self, line: int, key: str, problem: str) -> None:
        if key:
            problem = f"{key}: {problem}"
        self.mistakes[f"{shown(self.path)}:{line}: {problem}"] = line

    def validate(self, model: type[M], data: Any, keys: Keys = ()) -> M | None:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            for place, problem in explain(error, model):
                self.complain([*keys, *place], problem)
            return None

    def raise_mistakes(self) -> None:
        if self.mistakes:
            raise Mistake(*sorted(self.mistakes, key=self.mistakes.__getitem__))


def entries(mapping: MappingNode) -> dict[str, tuple[Node, Node]]:
    """Return a mapping's key and value nodes by name, including those that `<<` merges in."""
    merged: dict[str, tuple[Node, Node]] = {}
    for key, value in mapping.value:
        if key.value != "<<":
            name = key.value if isinstance(key, ScalarNode) else "?"
            merged[name] = (key, value)
            continue
        sources = value.value if isinstance(value, SequenceNode) else [value]
        for source in sources:
            if not isinstance(source, MappingNode):
                raise ValueError(f"line {key.start_mark.line + 1}: `<<` takes mappings")
            merged = entries(source) | merged
    return merged


def explain(error: ValidationError, model: type[BaseModel]) -> list[tuple[Keys, str]]:
    """Return pydantic's errors in plain words, each with the keys that lead to it."""
    problems: list[tuple[Keys, str]] = []
    for finding in error.errors(include_url=False):
        # A list whose every item is wrong is also reported as too short.
        if finding["type"] == "too_short" and finding["input"]:
            continue
        keys = [key for key in finding["loc"] if key != "[key]"]
        problems.append((keys, _problem(finding, model)))
    return problems


def _problem(finding: Mapping[str, Any], model: type[BaseModel]) -> str:
    if finding["type"] == "extra_forbidden":
        for key in finding["loc"][:-1]:
            if key in model.model_fields:
                model = _model_in(model.model_fields[key].annotation) or model
        names = [field.alias or name for name, field in model.model_fields.items()]
        return f"unknown key; {suggest(finding['loc'][-1], names)}"
    if finding["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", finding["ctx"]["expected"])
        return f"`{finding['input']}` is not allowed here; {suggest(finding['input'], choices)}"
    words = str(finding["msg"]).removeprefix("Value error, ").replace("Input should", "must")
    return _PLAIN_WORDS.get(finding["type"], words)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    for argument in get_args(annotation):
        if model := _model_in(argument):
            return model
    return None


def _holds_text(key: str) -> bool | None:
    """Whether the scalars under a key are kept as strings. None leaves it to the inner keys."""
    if key in _TEXT_KEYS:
        return True
    if key in _DATA_KEYS:
        return False
    return None


def _writes_too_many_values(content: bytes) -> bool:
    """Whether a file is past the limit without its aliases, which is quicker than composing it."""
    if content.count(b",") + content.count(b"\n") < MAX_VALUES:
        return False
    parser = CParser(content)
    values = 0
    next_is_key: list[bool | None] = [None]  # for each open collection, and None for a list
    while values <= MAX_VALUES:
        event = parser.get_event()
        if not event:
            break
        if isinstance(event, CollectionEndEvent):
            next_is_key.pop()
        elif isinstance(event, NodeEvent):
            if not next_is_key[-1]:
                values += 1
            if next_is_key[-1] is not None:
                next_is_key[-1] = not next_is_key[-1]
            if isinstance(event, CollectionStartEvent):
                next_is_key.append(True if isinstance(event, MappingStartEvent) else None)
    return values > MAX_VALUES


def _expanded_size(node: Node, sizes: dict[int, int]) -> int:
    """Return how many values a node has with its aliases expanded. `sizes` caches by node id."""
    if isinstance(node, ScalarNode):
        return 1 + len(node.value) // 256
    if id(node) not in sizes:
        items = node.value if isinstance(node, SequenceNode) else [v for _, v in node.value]
        sizes[id(node)] = 1 + sum(_expanded_size(item, sizes) for item in items)
        if isinstance(node, MappingNode):
            # A plain key is no value, but an alias can make a key as large as any value.
            sizes[id(node)] += sum(_expanded_size(key, sizes) - 1 for key, _ in node.value)
    return sizes[id(node)]
