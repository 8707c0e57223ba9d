"""Single names that the first release's other modules had."""

from collections.abc import Callable, Sequence
from pathlib import Path

from farm.execution.devices import pool, xids
from farm.jobs.host import Host
from farm.targets import CUDA, Corpus, ImportRequest, Piece, iree  # noqa: F401
from farm.targets.protocol.software import series  # noqa: F401
from farm.targets.registry import IMPORTERS, how_to_install, standard_packages  # noqa: F401

Visit = pool.Placement
EXTRAS = {package.name: package.extra for package in standard_packages()}
IREE_DEVICE_FLAGS = {
    target.device.name: target.device_flags
    for target in (iree.IreeCpu, iree.IreeCuda, iree.IreeVulkan)
}
PROGRAM, UNCLEAR = {13, 31, 43}, {8, 32, 45, 68, 109}


def against_the_card(seen: Sequence[int]) -> int | None:
    return min(xids.FATAL.intersection(seen), default=None)


def against_the_job(seen: Sequence[int]) -> int | None:
    return next((xid for kind in (PROGRAM, UNCLEAR) for xid in seen if xid in kind), None)


def device_env(kind: str, uuid: str) -> dict[str, str]:
    return CUDA.env() | {CUDA.selector: uuid} if kind == CUDA.name else {"FARM_DEVICE": uuid}


def onnx_node_tests(host: Host, wanted: Callable[[str], bool], home: Path) -> Corpus:
    return IMPORTERS["onnx"].find(ImportRequest(host.view(None), None, wanted, home))


def stablehlo_test_data(source: Path, wanted: Callable[[str], bool], home: Path) -> Corpus:
    # This importer asks nothing of the host.
    return IMPORTERS["stablehlo"].find(ImportRequest(None, source, wanted, home))  # type: ignore[arg-type]
