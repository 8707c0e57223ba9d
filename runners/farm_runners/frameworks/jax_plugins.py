"""Keeps JAX from starting its plugins, except in the steps that need one.

JAX starts every installed plugin along with its first back end, even if that is the CPU's. CUDA's
plugin loads gigabytes of libraries and complains of the missing card in the step's log.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

from jax._src import xla_bridge

from farm_runners.protocol.outcomes import Broken

_discover = xla_bridge.discover_pjrt_plugins


def warm() -> None:
    xla_bridge.discover_pjrt_plugins = lambda: None


@contextmanager
def needed(failure: str) -> Iterator[None]:
    """Let JAX start its plugins, and raise Broken, headed by `failure`, if the block fails."""
    xla_bridge.discover_pjrt_plugins = _discover
    # JAX only logs why a plugin did not start, and then raises something else.
    logger = logging.getLogger(xla_bridge.__name__)
    logged = BufferingHandler(1000)
    logger.addHandler(logged)
    try:
        yield
    except (RuntimeError, AssertionError) as error:  # with no card, JAX fails an empty assertion
        causes = [record.exc_info[1] for record in logged.buffer if record.exc_info]
        raise Broken("\n".join([failure, *map(str, [*causes, error])]).strip()) from error
    finally:
        logger.removeHandler(logged)
