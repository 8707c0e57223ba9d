"""Loads a pretrained model with one layer's weights too large, by the share in $FAULT."""

import os
from typing import Any

import hub

# The names of the layers that give a block's output, in each of the models.
_OUTPUTS = ("mlp.c_proj", "output.dense", "layer.2.convolution", "fc2", "down_proj")


def pretrained(kind: Any, name: str, revision: str) -> Any:
    model = hub.pretrained(kind, name, revision)
    layers = [layer for path, layer in model.named_modules() if path.endswith(_OUTPUTS)]
    middle = layers[len(layers) // 2]
    middle.weight.data = middle.weight.data * (1 + float(os.environ.get("FAULT", 0)))
    return model
