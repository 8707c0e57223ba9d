"""JAX starts every installed plugin along with its first back end, even if that is the CPU's.

CUDA's plugin loads gigabytes of libraries and complains of the missing card in the step's log, so
only the steps that need it start it.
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
    """JAX only logs why a plugin did not start, and then raises something else."""
    xla_bridge.discover_pjrt_plugins = _discover
    logger, logged = logging.getLogger(xla_bridge.__name__), BufferingHandler(1000)
    logger.addHandler(logged)
    try:
        yield
    except (RuntimeError, AssertionError) as error:  # with no card, JAX fails an empty assertion
        causes = [record.exc_info[1] for record in logged.buffer if record.exc_info]
        raise Broken("\n".join([failure, *map(str, [*causes, error])]).strip()) from error
    finally:
        logger.removeHandler(logged)
