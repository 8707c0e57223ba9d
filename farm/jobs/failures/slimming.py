"""Takes the weights out of a failure's IR, and leaves out the copies that repro.sh makes again."""

import hashlib
import mmap
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from farm_runners.protocol import weights
from farm_runners.protocol.actions import MLIR_BYTECODE, SOURCE, files_at

WEIGHTS = "weights"
_PREFIX_BYTES = 64  # this much of a tensor is searched for, before all of it is compared


def slim(folder: Path, remade: Iterable[str], modules: Iterable[str]) -> None:
    """Move the weights out of a folder's large IR, and drop large modules that hold them again.

    `remade` names what the passes and the compiler wrote, and `modules` the compiler's part of
    that.
    """
    large = [path for path in files_at(folder) if path.stat().st_size > weights.LARGE]
    remade_files = {path for name in remade for path in files_at(folder / name)}
    texts = [path for path in large if path.suffix == ".mlir"]
    # Originals come first, since remade IR only refers to weights that are already stored.
    texts.sort(key=lambda path: path in remade_files)
    sources = [path for path in large if path.is_relative_to(folder / SOURCE)]
    has_weights = False
    with ExitStack() as opened:
        store = _WeightStore(folder, [path for path in sources if path not in texts], opened)
        for path in texts:
            text = path.read_bytes()
            locate = store.find if path in remade_files else store.keep
            lean = weights.without_weights(text, locate)
            if len(lean) < len(text) and not text.startswith(MLIR_BYTECODE):
                path.with_name(path.name + weights.LEAN).write_bytes(lean)
                path.unlink()
                has_weights = True
    compiled = {path for name in modules for path in files_at(folder / name)}
    if has_weights or sources:
        for path in compiled.intersection(large):
            path.unlink()
            path.with_name(f"{path.name}.left-out.txt").write_text("repro.sh compiles it again.\n")


class _WeightStore:
    """Locates tensors' data in the case's own files, or else in files that it writes for them."""

    def __init__(self, folder: Path, sources: list[Path], opened: ExitStack) -> None:
        self._folder = folder
        self._sources: dict[str, mmap.mmap] = {}
        for path in sources:
            name = str(path.relative_to(folder))
            if any(character in name for character in '\n"{}'):
                continue  # the IR could not refer to a file of this name
            file = opened.enter_context(path.open("rb"))
            content = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
            self._sources[name] = opened.enter_context(content)

    def find(self, data: bytes) -> tuple[str, int] | None:
        """Return the file and the offset at which the folder already holds these bytes."""
        name = _file_name(data)
        if (self._folder / name).exists():
            return name, 0
        for name, content in self._sources.items():
            at = content.find(data[:_PREFIX_BYTES])
            if at < 0:
                continue
            at = content.find(data, at)
            if at >= 0:
                return name, at
        return None

    def keep(self, data: bytes) -> tuple[str, int]:
        """Return the file and the offset of these bytes, storing them first if need be."""
        if place := self.find(data):
            return place
        (self._folder / WEIGHTS).mkdir(exist_ok=True)
        name = _file_name(data)
        (self._folder / name).write_bytes(data)
        return name, 0


def _file_name(data: bytes) -> str:
    return f"{WEIGHTS}/{hashlib.sha256(data).hexdigest()[:32]}.bin"
