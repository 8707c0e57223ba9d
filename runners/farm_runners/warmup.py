"""What each template does once, so that its children need not.

A warm-up must start no thread pool and no JAX back end: a fork of such a process hangs.
"""

import importlib
import traceback

from farm_runners.protocol.registry import FRONTENDS, INTERPRETER, PASS_TOOLS, TARGETS

_EVERYWHERE = (".tensors", ".programs")
_PLAIN = (".inputs", ".compare", ".references.function", ".passes.patterns")


def warm(template: str) -> None:
    runners = [
        *(frontend.runner for frontend in FRONTENDS.values()),
        *(target.backend.runner for target in TARGETS.values()),
        *PASS_TOOLS.values(),
        INTERPRETER,
    ]
    modules = [runner.module for runner in runners if runner and runner.template == template]
    modules += [".jax_plugins"] * (template == "jax")
    load(*dict.fromkeys([*_EVERYWHERE, *(_PLAIN if template == "plain" else ()), *modules]))


def load(*modules: str) -> None:
    """Import each, and call its `warm` if it has one."""
    for name in modules:
        try:
            getattr(importlib.import_module(name, "farm_runners"), "warm", lambda: None)()
        except Exception:  # a step that needs the module meets the same trouble, and reports it
            traceback.print_exc()
