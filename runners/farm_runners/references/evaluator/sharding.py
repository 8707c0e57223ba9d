"""Sharding. An annotation changes no value, and a manual computation runs once for each device."""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import sdy

from farm_runners.numbers import are_same, carrier
from farm_runners.references.evaluator.combining import Combiner
from farm_runners.references.evaluator.machine import Activation, Shard, Site
from farm_runners.references.evaluator.program import IrNode
from farm_runners.references.evaluator.rules import computes, exact
from farm_runners.tensors import Array


@exact(
    *("sdy.sharding_constraint", "sdy.reshard", "sdy.propagation_barrier"),
    *("@Sharding", "@xla.sdy.FuncResultSharding"),
    *("@LayoutConstraint", "@annotate_device_placement"),
)
def annotation(site: Site, operand: Array) -> Array:
    return operand


@exact("sdy.sharding_group")
def sharding_group(site: Site, operand: Array) -> list[Array]:
    return []


@exact("sdy.named_computation")
def named_computation(site: Site, *operands: Array) -> list[Array]:
    return site.run(site.bodies[0], operands)


@dataclass(frozen=True)
class _DeviceMesh:
    sizes: dict[str, int]  # of its axes
    places: dict[int, dict[str, int]]  # of each device, along each axis

    def count(self, axes: list[str]) -> int:
        return math.prod(self.sizes[axis] for axis in axes)

    def block(self, device: int, split: list[list[str]], shape: Sequence[int]) -> tuple[slice, ...]:
        """Locate a device's part of a tensor. `split` lists the axes that divide each dimension."""
        slices = []
        for axes, size in zip(split, shape, strict=True):
            at = 0
            for axis in axes:
                at = at * self.sizes[axis] + self.places[device][axis]
            step = size // self.count(axes)
            slices.append(slice(at * step, (at + 1) * step))
        return tuple(slices)


class _Rendezvous:
    """Where the devices' threads meet, to exchange the operands of a collective operation."""

    def __init__(self, site: Site, count: int) -> None:
        self._site = site
        self._given: dict[int, tuple[IrNode, Any]] = {}
        self.barrier = threading.Barrier(count)

    def shard(self, device: int) -> Shard:
        def exchange(node: IrNode, value: Any) -> dict[int, Any]:
            self._given[device] = node, value
            self.barrier.wait()
            given = dict(self._given)
            self.barrier.wait()  # or a quick device would overwrite what a slow one has yet to read
            if any(other.source != node.source for other, _ in given.values()):
                raise self._site.refuse("its devices reach different collective operations")
            return {number: theirs for number, (_, theirs) in given.items()}

        return Shard(device, exchange)


@exact("sdy.manual_computation")
def manual_computation(site: Site, *operands: Array) -> list[Array]:
    if site.activation.trial.shard:
        raise site.refuse("it is inside another")
    inward, outward = _shardings(site, "in_shardings"), _shardings(site, "out_shardings")
    if not outward:
        return []
    mesh = _mesh_of(site, outward[0])
    splits = [_split(site, sharding) for sharding in inward]
    arguments = {}
    for device in mesh.places:
        pairs = zip(operands, splits, strict=True)
        arguments[device] = [
            np.asarray(x[mesh.block(device, split, x.shape)]) for x, split in pairs
        ]
    results = _run_on_each(site, arguments)
    joined = []
    for at, sharding in enumerate(outward):
        parts = {device: own[at] for device, own in results.items()}
        joined.append(_join(site, mesh, _split(site, sharding), parts))
    return joined


def _shardings(site: Site, name: str) -> list[Any]:
    return list(map(sdy.TensorShardingAttr, sdy.TensorShardingPerValueAttr(site[name]).shardings))


def _mesh_of(site: Site, sharding: Any) -> _DeviceMesh:
    written = sharding.mesh_or_ref
    if not sdy.MeshAttr.isinstance(written):
        symbols = site.activation.trial.functions.symbols
        written = symbols[ir.FlatSymbolRefAttr(written).value].attributes["mesh"]
    mesh = sdy.MeshAttr(written)
    sizes = {axis.name: axis.size for axis in map(sdy.MeshAxisAttr, mesh.axes)}
    places = [dict(zip(sizes, place, strict=True)) for place in np.ndindex(*sizes.values())]
    return _DeviceMesh(sizes, dict(zip(mesh.device_ids or range(len(places)), places, strict=True)))


def _split(site: Site, sharding: Any) -> list[list[str]]:
    """List the manual axes that divide each dimension. The body sees the others whole."""
    if getattr(sharding, "unreduced_axes", None):
        raise site.refuse("it has unreduced axes")
    listed = sdy.ManualAxesAttr(site["manual_axes"])
    manual = [listed[at] for at in range(len(listed))]
    split = []
    for dimension in map(sdy.DimensionShardingAttr, sharding.dimension_shardings):
        axes = map(sdy.AxisRefAttr, dimension.axes)
        split.append([axis.name for axis in axes if axis.name in manual])
    return split


def _run_on_each(site: Site, arguments: dict[int, list[Array]]) -> dict[int, list[Array]]:
    """Run the body for each device, in a thread, so that it can wait for the others."""
    rendezvous = _Rendezvous(site, len(arguments))

    def run(device: int) -> list[Array]:
        shard = rendezvous.shard(device)
        activation = Activation(replace(site.activation.trial, shard=shard), {})
        try:
            with np.errstate(all="ignore"):
                results = activation.run(site.bodies[0], arguments[device])
            shard.exchange(site.node, None)  # a device that waits for this one would hang
        except BaseException:
            rendezvous.barrier.abort()
            raise
        return results

    with ThreadPoolExecutor(len(arguments)) as pool:
        futures = {device: pool.submit(run, device) for device in arguments}
    for future in futures.values():
        error = future.exception()
        if error and not isinstance(error, threading.BrokenBarrierError):
            raise error
    return {device: future.result() for device, future in futures.items()}


def _join(site: Site, mesh: _DeviceMesh, split: list[list[str]], parts: dict[int, Array]) -> Array:
    first = next(iter(parts.values()))
    shape = [size * mesh.count(axes) for size, axes in zip(first.shape, split, strict=True)]
    whole = np.empty(shape, first.dtype)
    for device, part in parts.items():
        whole[mesh.block(device, split, shape)] = part
    for device, part in parts.items():
        if not are_same([whole[mesh.block(device, split, shape)]], [part]):
            raise site.refuse("its devices differ on a result that is said to be replicated")
    return whole


def _shard(site: Site) -> Shard:
    shard = site.activation.trial.shard
    if not shard:
        raise site.refuse("it is outside any `sdy.manual_computation`")
    return shard


def _exchange(site: Site, value: Any) -> dict[int, Any]:
    """Return what each device gives to a collective operation."""
    if site.get("channel_handle") is None:
        raise site.refuse("it is across replicas")
    return _shard(site).exchange(site.node, value)


def _from_group(site: Site, value: Any) -> tuple[list[Any], int]:
    """Return what each device of this one's group gives, and this one's place in the group."""
    groups = site["replica_groups"]
    is_global = site.get("use_global_device_ids") is not None
    if not is_global and site.node.name != "stablehlo.all_to_all":
        raise site.refuse("it is across replicas")
    given = _exchange(site, value)
    device = _shard(site).device
    for group in groups if isinstance(groups, list) else []:
        if device in group:
            return [given[member] for member in group], group.index(device)
    raise site.refuse(f"its `replica_groups` do not list device {device}")


def _total(site: Site, parts: Sequence[Array]) -> Array:
    combine = Combiner(site, site.bodies[0])
    total = combine.promote(parts[:1])
    for part in parts[1:]:
        total = combine(total, combine.promote([part]))
    return total[0]


@exact("stablehlo.partition_id")
def partition_id(site: Site) -> Array:
    return np.array(_shard(site).device, np.uint32)


@computes("stablehlo.all_reduce")
def all_reduce(site: Site, *operands: Array) -> list[Array]:
    group, _ = _from_group(site, operands)
    return [_total(site, parts) for parts in zip(*group, strict=True)]


@computes("stablehlo.reduce_scatter")
def reduce_scatter(site: Site, operand: Array) -> Array:
    parts, place = _from_group(site, operand)
    return np.split(_total(site, parts), len(parts), site["scatter_dimension"])[place]


@exact("stablehlo.all_gather")
def all_gather(site: Site, *operands: Array) -> list[Array]:
    group, _ = _from_group(site, operands)
    return [np.concatenate(parts, site["all_gather_dim"]) for parts in zip(*group, strict=True)]


@exact("stablehlo.all_to_all")
def all_to_all(site: Site, *operands: Array) -> list[Array]:
    group, place = _from_group(site, operands)
    results = []
    for parts in zip(*group, strict=True):
        received = [np.split(x, site["split_count"], site["split_dimension"])[place] for x in parts]
        results.append(np.concatenate(received, site["concat_dimension"]))
    return results


@exact("stablehlo.collective_permute")
def collective_permute(site: Site, operand: Array) -> Any:
    given = _exchange(site, operand)
    for source, target in site["source_target_pairs"]:
        if target == _shard(site).device:
            return given[source]
    return np.zeros(operand.shape, carrier(site.dtype))
