"""Chooses which of a host's devices may serve a job, where they differ in architecture."""

from collections import Counter

from farm.execution.devices.inventory import FoundDevice
from farm.targets import DeviceKind, Job
from farm_runners.protocol.actions import Step


def usable(
    kind: DeviceKind, devices: list[FoundDevice], steps: list[Step], count: int
) -> list[str]:
    """List the architectures that run these steps' code, and that `count` of the devices have."""
    compiled_for = [step.arch for step in steps if step.arch]
    return [
        arch
        for arch, number in Counter(device.arch for device in devices).items()
        if number >= count and all(kind.runs(arch, code) for code in compiled_for)
    ]


def to_lease(
    kind: DeviceKind, devices: list[FoundDevice], steps: list[Step], job: Job
) -> tuple[str, ...]:
    """Return the architectures that a job's steps may be leased, or none if any device will do."""
    if len({device.arch for device in devices}) < 2:
        return ()
    healthy = [device for device in devices if not device.fault]
    archs = usable(kind, healthy, steps, job.devices) or usable(kind, devices, steps, job.devices)
    compiles_on_a_device = any(step.device and step.stage == "compile" for step in steps)
    if not compiles_on_a_device and job.devices == 1:
        return tuple(archs)
    # What is compiled on one card loads only on its like. The choice is the same in every run.
    preferred = kind.arch(job.host)
    if preferred in archs:
        return (preferred,)
    return tuple(sorted(archs, key=lambda arch: (len(arch), arch))[:1])
