"""PyTorch's own compiler, as `torch.compile` drives it.

Compiling stops short of running, and leaves its kernels in the job's own cache folder. Executing
finds them there. Nothing of another job is ever reused but the precompiled headers.
"""

import os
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

from farm_runners import tensors
from farm_runners.frameworks.torch_programs import Flat, load_calls, to_numpy
from farm_runners.protocol.invocations import Invocation, InvocationData
from farm_runners.protocol.outcomes import Broken, Skipped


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


def build(built: str, headers: str, **program: Any) -> None:
    def compile_only(graph: Any, inputs: list[Any]) -> Callable[..., None]:
        compile_fx.compile_fx(graph, inputs)

        def stop(*_: Any) -> None:
            raise _Compiled

        return stop

    with _settings(built, headers):
        for _, make_call in _calls(compile_only, **program):
            with suppress(_Compiled):
                make_call()


def execute(built: str, headers: str, output: str, **program: Any) -> None:
    with _settings(built, headers):
        for call, make_call in _calls(compile_fx.compile_fx, **program):
            tensors.save_all(call.folder(output), map(to_numpy, make_call()))


def _calls(
    backend: Any,
    program: str,
    entry: str,
    seed: int,
    calls: InvocationData,
    device: str,
    training: bool = False,
) -> list[tuple[Invocation, Callable[[], list[Any]]]]:
    """Pair each invocation with a function that makes it through `torch.compile`."""
    connect(device)
    traced = set[str]()

    @cache
    def compiled(name: str, function: Any) -> Any:
        def recording_backend(graph: Any, examples: list[Any]) -> Any:
            traced.add(name)
            return backend(graph, examples)

        # Without `fullgraph`, what cannot be traced would run eagerly, and agree with eager mode.
        return torch.compile(function, backend=recording_backend, fullgraph=True)

    def make_call(module: Flat) -> list[Any]:
        inputs = [tensor.to(device) for tensor in module.inputs()]
        for tensor, dims in zip(inputs, module.call.dynamic, strict=False):
            for dim in dims:
                torch._dynamo.mark_dynamic(tensor, dim)
        module.function = partial(compiled(module.call.entry, module.function.func))
        outputs, changed = module.to(device).watched(inputs)
        if module.call.entry not in traced:
            raise Broken("torch.compile gave Inductor nothing to compile, so nothing was tested")
        return [*(value for _, value in outputs), *changed.values()]

    modules = load_calls(program, entry, seed, Invocation.all_from(calls), training)
    return [(module.call, partial(make_call, module)) for module in modules]


@contextmanager
def _settings(built: str, headers: str) -> Iterator[None]:
    torch._dynamo.reset()
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    # Otherwise each cache entry holds a script that sets every variable with TORCH in its name.
    after_aot.generate_env_vars_string = lambda **_: ""
    if os.access(headers, os.W_OK):  # a reproducer may be on another machine
        codecache._HEADER_DIR, codecache._HEADER_LOCK_DIR = headers, f"{headers}/locks"
    with (
        temporary_cache_dir(str(Path(built).absolute())),
        # Trying out each vector extension that the CPU lists takes half a minute.
        config.patch({"compile_threads": 1, "cpp.vec_isa_ok": True}),
        torch._dynamo.config.patch(suppress_errors=False),
    ):
        yield
