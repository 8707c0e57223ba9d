"""The supervisor. It imports no compiler, so none can take it down."""

import os
import time
from pathlib import Path

__version__ = "0.1.0"


# Where `suites` and `configs` lie: inside the package in a wheel, and beside it in a checkout.
_PACKAGE = Path(__file__).resolve().parent
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent


def new_run_name() -> str:
    """Return a unique name for a run's folder, which starts with the time.

    It is defined here because the pytest plugin needs it before it may import anything else.
    """
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
