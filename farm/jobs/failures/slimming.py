"""Takes the weights out of a failure's IR, and leaves out the copies that repro.sh makes again."""

import hashlib
import mmap
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from farm_runners.protocol import weights
from farm_runners.protocol.actions import MLIR_BYTECODE, SOURCE, files_at

WEIGHTS = "weights"
_ENDS = 64  # bytes of a tensor that are looked for, before all of it is compared


def slim(folder: Path, remade: Iterable[str], modules: Iterable[str]) -> None:
    """`remade` names what the passes and the compiler wrote, and `modules` the compiler's part."""
    large = [path for path in files_at(folder) if path.stat().st_size > weights.LARGE]
    again = {path for name in remade for path in files_at(folder / name)}
    texts = sorted((path for path in large if path.suffix == ".mlir"), key=again.__contains__)
    sources = [path for path in large if path.is_relative_to(folder / SOURCE)]
    has_weights = False
    with ExitStack() as opened:
        store = _Store(folder, [path for path in sources if path not in texts], opened)
        for path in texts:
            text = path.read_bytes()
            lean = weights.without_weights(text, store.find if path in again else store.keep)
            if len(lean) < len(text) and not text.startswith(MLIR_BYTECODE):
                path.with_name(path.name + weights.LEAN).write_bytes(lean)
                path.unlink()
                has_weights = True
    compiled = {path for name in modules for path in files_at(folder / name)}
    for path in compiled.intersection(large) if has_weights or sources else ():
        path.unlink()
        path.with_name(f"{path.name}.left-out.txt").write_text("repro.sh compiles it again.\n")


class _Store:
    """Where each tensor's data is: in one of the case's own files, or else in one made for it."""

    def __init__(self, folder: Path, sources: list[Path], opened: ExitStack) -> None:
        self._folder = folder
        self._sources = {
            name: opened.enter_context(
                mmap.mmap(opened.enter_context(path.open("rb")).fileno(), 0, prot=mmap.PROT_READ)
            )
            for path in sources
            if not set(name := str(path.relative_to(folder))) & set('\n"{}')
        }

    def find(self, data: bytes) -> tuple[str, int] | None:
        if (self._folder / (name := _name(data))).exists():
            return name, 0
        for name, content in self._sources.items():
            at = content.find(data[:_ENDS])
            if at >= 0 and (at := content.find(data, at)) >= 0:
                return name, at
        return None

    def keep(self, data: bytes) -> tuple[str, int]:
        if place := self.find(data):
            return place
        (self._folder / WEIGHTS).mkdir(exist_ok=True)
        (self._folder / (name := _name(data))).write_bytes(data)
        return name, 0


def _name(data: bytes) -> str:
    return f"{WEIGHTS}/{hashlib.sha256(data).hexdigest()[:32]}.bin"
