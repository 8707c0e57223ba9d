"""Loads a pretrained model, or has its jobs skipped where it cannot be had."""

from typing import Any
from unittest import SkipTest

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError


def pretrained(kind: Any, name: str, revision: str) -> Any:
    try:
        for file in ("config.json", "model.safetensors"):
            hf_hub_download(name, file, revision=revision)
    except LocalEntryNotFoundError:
        raise SkipTest(f"{name} has no local copy, and the model hub cannot be reached") from None
    return kind.from_pretrained(name, revision=revision, local_files_only=True)
