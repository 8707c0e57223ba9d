"""Plants one fault at a time in the shipped suites' programs, and counts how many turn a job red.

A fault goes into the IR that the compiler is given, after the reference has seen the program. One
that leaves its jobs green is run beside the true program on other inputs: if the two ever differ,
it changed the program's meaning, and was missed.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import ml_dtypes

from benchmarks import faults
from farm import SHIPPED
from farm.config import Config, load_config
from farm.execution.toolchains.toolchain import open_toolchain
from farm.jobs.host import LocalHost
from farm.jobs.workspace import Workspace
from farm.suite.case import Case
from farm.suite.loader import load
from farm.suite.schema import InputsFrom
from farm.suite.tensors import Tensor
from farm.workflows.triage.stored_failure import expecting
from farm_runners import tensors
from farm_runners.comparison.elements import Bounds, differences
from farm_runners.protocol.actions import MLIR_BYTECODE

_TARGETS = ("mlir-cpu", "xla-cpu", "iree-cpu")  # quickest first; a case runs on the first it has
_OF_EACH_KIND = 5  # in one program
_SECONDS = 8  # many faults make a loop endless
_OUTCOMES = ("caught", "missed", "same meaning", "invalid")


@dataclass
class Program:
    """The cases whose IR is the same, and differ only in their inputs."""

    target: str
    cases: list[Case] = field(default_factory=list)
    mutants: dict[str, faults.Mutant] = field(default_factory=dict)  # by the variant that runs it


def measure(folder: Path, workers: int) -> None:
    config = load_config().overridden(workers=workers)
    programs = _programs(config)
    config = config.overridden(targets=_variants(programs, folder))
    counts = defaultdict[str, Counter[str]](Counter)
    with LocalHost(config, open_toolchain(config)) as host, ThreadPoolExecutor(workers) as pool:
        tried = pool.map(lambda program: _run_mutants(host, program), programs)
        for program, outcomes in zip(programs, tried, strict=True):
            for name, outcome in outcomes.items():
                mutant = program.mutants[name]
                counts[mutant.kind][outcome] += 1
                if outcome in ("missed", "same meaning"):
                    print(f"{outcome}: {program.cases[0].key}, {mutant.kind}: {mutant.line[:90]}")
    _print_table(programs, counts)


def _print_table(programs: list[Program], counts: defaultdict[str, Counter[str]]) -> None:
    total = sum(counts.values(), Counter())
    counts["all"] = total
    print(f"\n{len(programs)} programs, of {sum(len(p.cases) for p in programs)} passing jobs")
    print(f"{'':<26}" + "".join(f"{outcome:>14}" for outcome in _OUTCOMES))
    for kind in [*faults.KINDS, "all"]:
        print(f"{kind:<26}" + "".join(f"{counts[kind][outcome]:>14}" for outcome in _OUTCOMES))
    changing = total["caught"] + total["missed"]
    print(f"caught {total['caught'] / changing:.1%} of the {changing} that change a meaning")


def _programs(config: Config) -> list[Program]:
    """Group the shipped cases that pass by their IR, and draw mutants for each group."""
    chosen = []
    for case in load([SHIPPED / "suites"]):
        targets = [target for target in _TARGETS if target in case.targets]
        if case.expect == "pass" and targets:
            chosen.append(case.on(targets[0]))
    programs: dict[tuple[str, str], Program] = {}
    with LocalHost(config, open_toolchain(config)) as host:

        def given_ir(case: Case) -> Iterator[tuple[Case, str]]:
            with Workspace(host.executor, case, triage=False) as workspace:
                if host.runner.run_job(workspace, case.targets[0], None).result.status == "pass":
                    step = next(step for step in workspace.steps if step.stage == "compile")
                    ir = (workspace.folder / step.reads[0]).read_bytes()
                    if not ir.startswith(MLIR_BYTECODE):  # faults are planted in text
                        yield case, ir.decode()

        for case, ir in sorted(host.map(given_ir, chosen), key=lambda found: found[0].key):
            target = case.targets[0]
            programs.setdefault((target, ir), Program(target)).cases.append(case)
    for number, ((_, ir), program) in enumerate(programs.items()):
        every = list(faults.mutants(ir))
        draw = random.Random(program.cases[0].key)
        for kind in faults.KINDS:
            some = [mutant for mutant in every if mutant.kind == kind]
            for mutant in draw.sample(some, min(len(some), _OF_EACH_KIND)):
                program.mutants[f"mutant-{number}-{len(program.mutants)}"] = mutant
    return list(programs.values())


def _variants(programs: list[Program], folder: Path) -> dict[str, object]:
    """Define a target for each mutant, whose last pass replaces the IR with the mutant's."""
    plant = folder / "plant"
    plant.write_text('#!/bin/sh\ncp "$2" "$4"\n')
    plant.chmod(0o755)
    variants: dict[str, object] = {}
    for program in programs:
        for name, mutant in program.mutants.items():
            (folder / name).write_text(mutant.ir)
            step = {"tool": str(plant), "args": [str(folder / name)]}
            variants[name] = {"like": program.target, "passes": [step]}
    return variants


def _run_mutants(host: LocalHost, program: Program) -> dict[str, str]:
    """Run a program's mutants, and return which of `_OUTCOMES` each one has."""
    outcomes = dict.fromkeys(program.mutants, "same meaning")

    def survivors() -> list[str]:
        return [name for name, outcome in outcomes.items() if outcome == "same meaning"]

    for case in program.cases:
        case = replace(case.on(*survivors()), timeout=_SECONDS)
        for finding in host.runner.run_case(case, None):
            result = finding.result
            if result.status != "pass":  # IR that a compiler refuses has no meaning
                has_run = result.failed and result.stage in ("execute", "compare")
                outcomes[result.target] = "caught" if has_run else "invalid"
    probes = list(_probes(program.cases[0]))
    if not probes:
        outcomes |= dict.fromkeys(survivors(), "missed")  # nothing shows that they are harmless
    for probe in probes:
        with Workspace(host.executor, probe, triage=False) as workspace:
            if not survivors():
                continue
            expected = _outputs(host, workspace, program.target)
            if expected is None:
                continue
            for name in survivors():
                if not _are_alike(_outputs(host, workspace, name), expected):
                    outcomes[name] = "missed"
    return outcomes


def _probes(case: Case) -> Iterator[Case]:
    """Yield the case with other random inputs.

    An integer scalar may be a loop bound, so only one of them at a time is large.
    """
    given = case.calls[0].inputs
    if case.keeps_state or isinstance(given, InputsFrom):  # it cannot be given others
        return
    scalars = [at for at, x in enumerate(given) if not x.shape and "i" in (x.dtype or "")]
    sizes = ("small", "small", "small", "large", "large")
    # Each is the size of the values, and the index of the one scalar that is large.
    settings: list[tuple[str, int | None]] = [(size, None) for size in sizes]
    settings += [("small", at) for at in scalars]
    for number, (size, large_scalar) in enumerate(settings):
        inputs = tuple(
            _random_like(x, size == "large" and at not in scalars, at == large_scalar)
            for at, x in enumerate(given)
        )
        unread = expecting([Tensor(shape=(), dtype="i1", values=0)])
        calls = case.calls_with(inputs=inputs, reference=unread)
        yield replace(case, calls=calls, params={"probe": number}, timeout=_SECONDS)


def _random_like(like: Tensor, is_large: bool, is_past_half_its_width: bool) -> Tensor:
    dtype = tensors.numpy_dtype(like.dtype or "f32")
    ends: tuple[float, float] | None = None
    if "int" in dtype.name:
        whole = ml_dtypes.iinfo(dtype)
        low, high = (whole.min, whole.max) if is_large else (-3, 12)
        if is_past_half_its_width:
            low = 1 << (whole.bits // 2)
            high = low + 9
        ends = max(low, whole.min), min(high, whole.max)
    elif dtype.name != "bool":
        real = ml_dtypes.finfo(dtype)
        size = 30 if is_large else 1
        ends = max(-size, float(real.min)), min(size, float(real.max))
    return Tensor(shape=like.shape, dtype=like.dtype, dynamic=like.dynamic, range=ends)


def _outputs(host: LocalHost, workspace: Workspace, target: str) -> list[tensors.Array] | None:
    if host.runner.run_job(workspace, target, None).result.stage != "compare":
        return None
    return list(map(tensors.load, tensors.paths(workspace.folder / target / "actual")))


def _are_alike(some: list[tensors.Array] | None, others: list[tensors.Array]) -> bool:
    """Whether outputs agree to within 4 ULP, since equivalent programs may round differently."""
    return some is not None and all(
        a.shape == b.shape and not differences(a.ravel(), b.ravel(), Bounds(ulp=4))[0].size
        for a, b in zip(some, others, strict=True)
    )
