"""The plug-in interface: what a target, a front end, a reference or an importer is.

A plug-in needs only the names here. Nothing outside this package knows any one compiler.
"""

from farm.targets.protocol.devices import CPU, CUDA, DeviceKind
from farm.targets.protocol.frontend import Frontend, Source
from farm.targets.protocol.host import Device, Host
from farm.targets.protocol.importer import Corpus, Importer, ImportRequest, Listed, Piece
from farm.targets.protocol.reference import Reference, ReferenceJob
from farm.targets.protocol.software import Package, Runner, Tool
from farm.targets.protocol.target import Job, Target
from farm_runners.protocol.actions import Call, Command, Step
from farm_runners.protocol.invocations import Invocation
from farm_runners.protocol.metrics import Reading

__all__ = [
    "CPU",
    "CUDA",
    "Call",
    "Command",
    "Corpus",
    "Device",
    "DeviceKind",
    "Frontend",
    "Host",
    "ImportRequest",
    "Importer",
    "Invocation",
    "Job",
    "Listed",
    "Package",
    "Piece",
    "Reading",
    "Reference",
    "ReferenceJob",
    "Runner",
    "Source",
    "Step",
    "Target",
    "Tool",
]
