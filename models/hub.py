"""Loads a pretrained model from the Hugging Face hub, or from its local copy."""

import errno
import socket
from typing import Any
from unittest import SkipTest

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError, OfflineModeIsEnabled

# How connect() fails when there is no route to the hub, or nothing listens at its address.
_NO_CONNECTION = (
    errno.EADDRNOTAVAIL,
    errno.ECONNREFUSED,
    errno.EHOSTUNREACH,
    errno.ENETDOWN,
    errno.ENETUNREACH,
)


def pretrained(kind: Any, name: str, revision: str) -> Any:
    """Load the model. With no local copy, its jobs are skipped only if this host is offline."""
    try:
        for file in ("config.json", "model.safetensors"):
            hf_hub_download(name, file, revision=revision)
    except LocalEntryNotFoundError as error:
        if _is_offline(error):
            reason = f"{name} has no local copy, and the model hub cannot be reached"
            raise SkipTest(reason) from None
        # The library raises the same error for a rate limit, a server error, a time-out or a bad
        # certificate. To skip for those would leave a nightly green with no model tested.
        raise RuntimeError(f"the model hub did not serve {name}: {error.__cause__!r}") from error
    return kind.from_pretrained(name, revision=revision, local_files_only=True)


def _is_offline(error: BaseException) -> bool:
    """Whether offline mode, an unknown host name or the lack of a connection caused the error."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, OfflineModeIsEnabled | socket.gaierror):
            return True
        if isinstance(cause, OSError) and cause.errno in _NO_CONNECTION:
            return True
        # The HTTP client re-raises `from None`, which leaves the socket's error as the context.
        cause = cause.__cause__ or cause.__context__
    return False
