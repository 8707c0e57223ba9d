"""Lists the files in which an ONNX model keeps its weights, which ONNX calls external data.

The supervisor imports no `onnx`, so this walks protobuf's wire format, and skips over the weights.
"""

import mmap
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

# For each message of onnx.proto, the numbers of its fields that can lead to a tensor.
_LEADS_TO = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_EXTERNAL_DATA, _DATA_LOCATION, _EXTERNAL = 13, 14, 1  # two fields of a tensor, and a value
_KEY, _VALUE = 1, 2  # the fields of an entry of its external data
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def external_data(model: Path) -> list[str]:
    """Return the files' paths from the model's folder. What is no model has none."""
    try:
        status = model.stat()
        return list(_external_data(model, status.st_mtime_ns, status.st_size))
    except (OSError, ValueError, LookupError, RecursionError):
        return []  # the step that loads it says what is wrong


@lru_cache(maxsize=8)
def _external_data(model: Path, modified: int, size: int) -> tuple[str, ...]:
    """Read a model once for all its cases. The other arguments only serve as the cache's key."""
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return tuple(dict.fromkeys(_locations(data, range(size), "model")))


def _locations(data: mmap.mmap, message: range, kind: str) -> Iterator[str]:
    if kind == "tensor":
        yield from _tensors_location(data, message)
        return
    for number, value in _fields(data, message):
        if number in _LEADS_TO[kind] and isinstance(value, range):
            yield from _locations(data, value, _LEADS_TO[kind][number])


def _tensors_location(data: mmap.mmap, tensor: range) -> Iterator[str]:
    fields = list(_fields(data, tensor))
    if (_DATA_LOCATION, _EXTERNAL) not in fields:
        return
    for number, entry in fields:
        if number == _EXTERNAL_DATA and isinstance(entry, range):
            texts = {
                field: data[text.start : text.stop].decode()
                for field, text in _fields(data, entry)
                if isinstance(text, range)
            }
            if texts.get(_KEY) == "location":
                yield texts.get(_VALUE, "")


def _fields(data: mmap.mmap, message: range) -> Iterator[tuple[int, int | range]]:
    """Yield each field's number, with its integer or with where its bytes lie."""
    at = message.start
    while at < message.stop:
        tag, at = _varint(data, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            value, at = _varint(data, at)
            yield number, value
        elif wire_type == _DELIMITED:
            size, at = _varint(data, at)
            yield number, range(at, at + size)
            at += size
        else:
            at += _FIXED_SIZES[wire_type]


def _varint(data: mmap.mmap, start: int) -> tuple[int, int]:
    """Return the integer at an offset, and the offset after it."""
    value = 0
    for count in range(10):
        byte = data[start + count]
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, start + count + 1
    raise ValueError("an integer of over 64 bits")
