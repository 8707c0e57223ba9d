"""Inductor's runner away from the CPU. torch's `meta` device stands in for a card."""

import sys

import numpy as np
import pytest

pytestmark = pytest.mark.slow

PROGRAM = """
import numpy as np
import torch
from helper import TABLE

BIAS = torch.ones(3)

def scaled():
    scale = torch.full((3,), 2.0)
    return lambda x: x * scale

class main(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 3)
        self.masks = {"plain": [TABLE + torch.ones(3)]}
        self.scale = scaled()

    def forward(self, x):
        made = torch.arange(3) + torch.full((3,), 2.0) + torch.eye(3)[0]
        return self.scale(self.linear(x)) + BIAS + TABLE + self.masks["plain"][0] + made

def mixed(x):
    return x + torch.ones(3, device="cpu")

def elsewhere(x):
    return torch.ones(3, device="cpu") * 2
"""
# As a worker does, this serves one step after another.
WORKER = """
import sys
import torch
from farm_runners.backends import inductor
from farm_runners.protocol.invocations import Invocation, as_data
from farm_runners.protocol.outcomes import Broken

for entry in sys.argv[1:]:
    program = dict(program="source/program.py", entry=entry, seed=0, device="meta")
    program["calls"] = as_data([Invocation(entry)])
    backend = torch._dynamo.lookup_backend("aot_eager")
    try:
        with inductor._settings("built", ""), inductor._calls(backend, **program) as made:
            print(*(output.device for output in made[0][1]()))
    except Broken as broken:
        print(broken.outcome.signature)
"""


def test_every_tensor_of_a_program_goes_to_the_device_or_the_job_is_refused(project):
    project.write("source/program.py", PROGRAM)
    project.write("source/helper.py", "import torch\nTABLE = torch.ones(3)")
    (project.path / "inputs").mkdir()
    np.save(project.path / "inputs/0.npy", np.ones(3, "float32"))
    done = project.call(sys.executable, "-c", WORKER, "main", "main", "mixed", "elsewhere")
    assert done.out.splitlines() == [
        "meta",
        "meta",
        "the program makes a tensor on the CPU, and uses it with one on the meta device",
        "the program computes nothing on the meta device",
    ], done.err


def test_views_stay_views_on_the_device_and_all_comes_back(project):
    script = """
import torch
from farm_runners.frameworks.torch_devices import everything_on
whole = torch.nn.Parameter(torch.arange(6.0))
part, other = whole.detach()[1::2], torch.ones(2).to_sparse()
with everything_on("meta"):
    print(whole.device, whole.requires_grad, other.device, part.storage_offset(), *part.stride())
    print(whole.untyped_storage() is part.untyped_storage())
print(*part.tolist())
"""
    done = project.call(sys.executable, "-c", script)
    assert done.out.splitlines() == ["meta True meta 1 2", "True", "1.0 3.0 5.0"], done.err


def test_each_job_has_a_triton_cache_of_its_own(project):
    script = """
from torch._inductor.runtime.cache_dir_utils import triton_cache_dir
from farm_runners.backends import inductor
for built in ("one", "two"):
    with inductor._settings(built, ""):
        print(triton_cache_dir(0))
"""
    done = project.call(sys.executable, "-c", script, env={"TRITON_CACHE_DIR": "shared"})
    assert done.out.split() == [f"{project.path}/{job}/triton" for job in ("one", "two")], done.err
