"""The door for compilers: what a target, a front end or an importer is, and the built-in ones.

A plug-in needs only the names here. Nothing outside this package knows any one compiler.
"""

from farm.targets.protocol.devices import CPU, CUDA, DeviceKind
from farm.targets.protocol.frontend import Frontend, Source
from farm.targets.protocol.host import Device, Host
from farm.targets.protocol.importer import Corpus, Importer, ImportRequest, Listed, Piece
from farm.targets.protocol.software import Package, Runner, Tool
from farm.targets.protocol.target import Job, Target
from farm_runners.protocol.actions import Call, Command, Step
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
    "Job",
    "Listed",
    "Package",
    "Piece",
    "Reading",
    "Runner",
    "Source",
    "Step",
    "Target",
    "Tool",
]
