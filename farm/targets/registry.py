"""Finds targets, front ends, references and importers by name, and loads each on first use."""

import os
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Generic, TypeVar

from farm.targets import frontends, iree, packages
from farm.targets.protocol.frontend import Frontend
from farm.targets.protocol.importer import Importer
from farm.targets.protocol.reference import Reference
from farm.targets.protocol.software import Package, Tool
from farm.targets.protocol.target import Target

T = TypeVar("T")

PASSES = "passes"  # the target of a case that ends after its passes


class Unloadable(Exception):
    """A plug-in is installed, and cannot be used."""


@dataclass(frozen=True)
class _Provider:
    reference: str  # MODULE:NAME
    package: str = ""  # a plug-in's distribution


class Registry(Generic[T]):
    """The built-in objects and plug-ins of one kind, by name.

    The built-in names are tried first, so that a run which uses no other reads no entry points.
    """

    def __init__(self, kind: type[T], group: str, built_in: dict[str, str]) -> None:
        self._kind = kind
        self._group = group
        self.built_in = {name: [_Provider(reference)] for name, reference in built_in.items()}
        self._loaded: dict[str, T] = {}
        self._failed: dict[str, str] = {}

    @cached_property
    def _plug_ins(self) -> dict[str, list[_Provider]]:
        from importlib.metadata import entry_points

        found: dict[str, list[_Provider]] = {}
        for point in entry_points(group=self._group):
            package = point.dist.name if point.dist else ""
            found.setdefault(point.name, []).append(_Provider(point.value, package))
        return found

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in self._plug_ins

    def __iter__(self) -> Iterator[str]:
        yield from self.built_in
        yield from sorted(self._plug_ins.keys() - self.built_in.keys())

    def __getitem__(self, name: str) -> T:
        if name not in self._loaded and name not in self._failed:
            self._load(name)
        if name in self._failed:
            raise Unloadable(self._failed[name])
        return self._loaded[name]

    def _load(self, name: str) -> None:
        providers = self.built_in.get(name) or self._plug_ins.get(name, [])
        owners = " and ".join(provider.package for provider in providers)
        try:
            if not providers:
                raise LookupError("it is not installed")
            if len(providers) > 1:
                raise LookupError("both claim the name")
            found = pkgutil.resolve_name(providers[0].reference)
            if isinstance(found, type):
                found = found()
            if not isinstance(found, self._kind):
                raise TypeError(f"{providers[0].reference} is no {self._kind.__name__}")
            self._loaded[name] = found
        except (Exception, SystemExit) as error:
            whose = f" of {owners}" if owners else ""
            cause = f"{type(error).__name__}: {error}"
            self._failed[name] = f"the plug-in `{name}`{whose} cannot be loaded: {cause}"

    def failure(self, name: str) -> str:
        """Say why a plug-in that was asked for could not be loaded."""
        return self._failed[name]

    def package_of(self, name: str) -> str:
        """Return the distribution that provides a plug-in, or an empty text for any other name."""
        providers = self.built_in.get(name) or self._plug_ins.get(name)
        return providers[0].package if providers else ""

    def in_use(self) -> list[T]:
        """Return the built-in objects, and the plug-ins that have been loaded."""
        for name in self.built_in.keys() - self._loaded.keys():
            self._load(name)
        return [self._loaded[name] for name in dict.fromkeys([*self.built_in, *self._loaded])]


TARGETS = Registry(
    Target,
    "compiler_farm.targets",
    {
        "xla-cpu": "farm.targets.xla:Xla",
        "xla-cuda": "farm.targets.xla:XlaCuda",
        "xla-cuda-sim": "farm.targets.xla:XlaCudaSim",
        "iree-cpu": "farm.targets.iree:IreeCpu",
        "iree-cuda": "farm.targets.iree:IreeCuda",
        "iree-cuda-sim": "farm.targets.iree:IreeCudaSim",
        "iree-vulkan": "farm.targets.iree:IreeVulkan",
        "iree-vmvx": "farm.targets.iree:IreeVmvx",
        "iree-hip": "farm.targets.iree:IreeHip",
        "mlir-cpu": "farm.targets.mlir:MlirCpu",
        "linalg-cpu": "farm.targets.mlir:LinalgCpu",
        "inductor-cpu": "farm.targets.inductor:InductorCpu",
        "inductor-cuda": "farm.targets.inductor:InductorCuda",
        "ort-cpu": "farm.targets.ort:OrtCpu",
    },
)
FRONTENDS = Registry(
    Frontend,
    "compiler_farm.frontends",
    {
        name: f"farm.targets.frontends:{name.upper()}"
        for name in ("jax", "torch", "onnx", "stablehlo", "hlo", "mlir", "lit")
    },
)
REFERENCES = Registry(
    Reference,
    "compiler_farm.references",
    {
        "eager": "farm.targets.references:Eager",
        "evaluator": "farm.targets.references:Evaluator",
        "interpreter": "farm.targets.references:Interpreter",
        "checks": "farm.targets.references:Checks",
        "target": "farm.targets.references:OtherTarget",
        "prints": "farm.targets.references:Prints",
        "source": "farm.targets.references:Function",
        "outputs": "farm.targets.references:Outputs",
    },
)
IMPORTERS = Registry(
    Importer,
    "compiler_farm.importers",
    {
        name: f"farm.targets.corpora:{name.upper().replace('-', '_')}"
        for name in ("onnx", "stablehlo", "jax", "iree", "torch-mlir")
    }
    | {"lit": "farm.targets.lit:LIT"},
)


@cache
def standard_packages() -> tuple[Package, ...]:
    """Return the packages whose versions every run records.

    They are all that a suite uses if it names no target.
    """
    users: list[Target | Frontend] = [TARGETS[name] for name in frontends.DEFAULT_TARGETS]
    users += [FRONTENDS[name] for name in FRONTENDS.built_in]
    found = [package for user in users for package in user.packages]
    found += [package for runner in frontends.PASS_TOOLS.values() for package in runner.packages]
    return tuple(dict.fromkeys([*found, *packages.NUMPY]))


def known_packages() -> dict[str, Package]:
    users: list[Target | Frontend] = [*TARGETS.in_use(), *FRONTENDS.in_use()]
    found = [*standard_packages(), *(package for user in users for package in user.packages)]
    return {package.name: package for package in reversed(found)}


def known_tools() -> dict[str, Tool]:
    found = [tool for target in TARGETS.in_use() for tool in target.tools]
    found += [iree.OPT, packages.TORCH_MLIR_OPT, packages.SYMBOLIZER]
    return {tool.name: tool for tool in found}


def how_to_install(name: str) -> str:
    package = known_packages().get(name) or Package(name)
    advice = f"{name} is not installed: `pip install {package.requirement or name}`"
    # An extra cannot give pip options, so it is no substitute for a command that has some.
    if package.extra and not package.requirement.startswith("-"):
        advice += f" (the extra `{package.extra}`)"
    return advice


def compiler_variables(*more: str) -> dict[str, str]:
    """Return this process's variables that known packages read, or with a prefix in `more`."""
    prefixes = more
    for package in known_packages().values():
        prefixes = (*prefixes, *package.variables)
    return {name: os.environ[name] for name in os.environ if name.startswith(prefixes)}
