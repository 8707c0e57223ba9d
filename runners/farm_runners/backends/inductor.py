"""PyTorch's own compiler, as `torch.compile` drives it.

Compiling stops short of running, and leaves its kernels in the job's own cache folder. Executing
finds them there. Nothing of another job is ever reused but the precompiled headers.
"""

import ast
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
from torch._dynamo.repro import after_aot
from torch._inductor import codecache, compile_fx, config, cpp_builder, exc
from torch._inductor.runtime.cache_dir_utils import temporary_cache_dir
from torch.utils._pytree import tree_leaves

from farm_runners import tensors
from farm_runners.calls import dimensions
from farm_runners.frameworks.torch_devices import everything_on
from farm_runners.frameworks.torch_inputs import to_numpy
from farm_runners.frameworks.torch_programs import Flat, load_calls
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.protocol.outcomes import Broken, Skipped

_TWO_DEVICES = re.compile(
    r"found (?:at least )?two (?:different )?devices|to be on the same device"
)


class _Compiled(Exception):
    """Raised after compiling, to abort the call before the program runs."""


def warm() -> None:
    # Tracing's first use takes seconds. This back end compiles nothing, and starts no thread.
    torch.compile(lambda x: x.sin(), backend="aot_eager", fullgraph=True)(torch.ones(2))
    torch._dynamo.reset()


def connect(device: str) -> None:
    if device == "cpu":
        try:
            cpp_builder.get_cpp_compiler()
        except exc.InvalidCxxCompiler:
            raise Skipped("Inductor needs a C++ compiler: `apt install g++`") from None
    elif not torch.version.cuda:
        raise Skipped("this torch is a CPU build: `pip install torch` for CUDA")
    elif not torch.cuda.is_available():
        raise Broken("torch cannot open the cuda device; try `farm doctor`")


def build(built: str, headers: str, flags: list[str], **program: Any) -> None:
    def compile_only(graph: Any, inputs: list[Any]) -> Callable[..., None]:
        compile_fx.compile_fx(graph, inputs)

        def stop(*_: Any) -> None:
            raise _Compiled

        return stop

    connect(program["device"])
    with (
        _settings(built, headers, flags, program.get("backward", False)),
        _calls(compile_only, **program) as calls,
    ):
        for _, make_call in calls:
            with suppress(_Compiled):
                make_call()


def execute(built: str, headers: str, flags: list[str], output: str, **program: Any) -> None:
    connect(program["device"])
    with (
        _settings(built, headers, flags, program.get("backward", False)),
        _calls(compile_fx.compile_fx, **program) as calls,
    ):
        for call, make_call in calls:
            tensors.save_all(call.folder(output), map(to_numpy, make_call()))


@contextmanager
def _calls(
    backend: Any,
    program: str,
    entry: str,
    seed: int,
    calls: InvocationData,
    device: str,
    **modes: bool,
) -> Iterator[list[tuple[Invocation, Callable[[], list[Any]]]]]:
    """Pair each invocation with a function that makes it through `torch.compile`."""
    traced = set[str]()

    @cache
    def compiled(name: str, function: Any) -> Any:
        def recording_backend(graph: Any, examples: list[Any]) -> Any:
            traced.add(name)
            if device != "cpu" and not _computes_on(device, graph):
                raise Broken(f"the program computes nothing on the {device} device")
            return backend(graph, examples)

        # Without `fullgraph`, what cannot be traced would run eagerly, and agree with eager mode.
        return torch.compile(function, backend=recording_backend, fullgraph=True)

    def make_call(module: Flat) -> list[Any]:
        inputs = module.inputs(device)
        for (at, dim), unknown in dimensions.unknowns([module.call]).items():
            torch._dynamo.mark_dynamic(inputs[at], dim, min=unknown.least, max=unknown.most)
        module.function = partial(compiled(module.call.entry, module.function.func))
        with _refusing_other_devices(device):
            outputs, changed = module.to(device).watched(inputs)
        if module.call.entry not in traced:
            raise Broken("torch.compile gave Inductor nothing to compile, so nothing was tested")
        return [*(value for _, value in outputs), *changed.values()]

    modules = load_calls(program, entry, seed, Invocation.all_from(calls), **modes)
    with everything_on(device):
        yield [(module.call, partial(make_call, module)) for module in modules]


def _computes_on(device: str, graph: Any) -> bool:
    """Whether any operation of Dynamo's graph gives a tensor on the device."""
    results = [
        node.meta.get("example_value") for node in graph.graph.nodes if node.op != "placeholder"
    ]
    return any(
        isinstance(x, torch.Tensor) and x.device.type == device for x in tree_leaves(results)
    )


@contextmanager
def _refusing_other_devices(device: str) -> Iterator[None]:
    """Raise Broken for a program that keeps tensors on the CPU, which is no fault of Inductor's."""
    try:
        yield
    except torch._dynamo.exc.BackendCompilerFailed as error:
        if isinstance(error.inner_exception, Broken):
            raise error.inner_exception from None
        raise
    except torch._dynamo.exc.TorchRuntimeError as error:  # from tracing, so eager fails too
        if not _TWO_DEVICES.search(str(error)):
            raise
        raise Broken(
            f"the program makes a tensor on the CPU, and uses it with one on the {device} device\n"
            f"Give it the `device` of an input.\n{error}"
        ) from error


def _options(flags: list[str]) -> dict[str, Any]:
    """Return Inductor's settings from flags such as `cpp.simdlen=0` or `mode=max-autotune`."""
    options: dict[str, Any] = {}
    for name, _, value in (flag.partition("=") for flag in flags):
        if name == "mode" and value in torch._inductor.list_mode_options():
            options |= torch._inductor.list_mode_options(value)
        elif name in config._config:
            options[name] = _value_of(value)
        else:
            raise Broken(f"this Inductor has no setting `{name}={value}`")
    return options


def _value_of(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False", "null": "None"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


@contextmanager
def _settings(built: str, headers: str, flags: list[str], backward: bool) -> Iterator[None]:
    torch._dynamo.reset()
    torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", "1").partition(",")[0]))
    options = _options(flags)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    # Otherwise each cache entry holds a script that sets every variable with TORCH in its name.
    after_aot.generate_env_vars_string = lambda **_: ""
    if os.access(headers, os.W_OK):  # a reproducer may be on another machine
        codecache._HEADER_DIR, codecache._HEADER_LOCK_DIR = headers, f"{headers}/locks"
    # Triton would take the shell's folder, or keep that of the worker's first job.
    os.environ["TRITON_CACHE_DIR"] = str(Path(built, "triton").absolute())
    with (
        temporary_cache_dir(str(Path(built).absolute())),
        # Trying out each vector extension that the CPU lists takes half a minute.
        config.patch({"compile_threads": 1, "cpp.vec_isa_ok": True} | options),
        # Otherwise a backward pass is compiled only as it is first executed.
        torch._functorch.config.patch(force_non_lazy_backward_lowering=backward),
        # Inductor freezes no weight while gradients are recorded.
        torch.set_grad_enabled(not config.freezing and not options.get("freezing")),
        torch._dynamo.config.patch(suppress_errors=False),
    ):
        yield
