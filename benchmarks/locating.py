"""Plants one wrong operation in a pretrained model, and sees whether `farm locate` names it."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

from farm import SHIPPED
from farm.suite.loader import load_suite
from farm.suite.spelling import spelling_of

_MODELS = ("minilm", "resnet50")
_PLACES = 5  # in each model

# This pass finds its operation by a weight, so that the fault stays there in any part of the model.
_PLANT = """#!{python}
import re, sys
code, mark, data = open(sys.argv[1]).read().partition("\\n{{-#")
if (at := data.find(sys.argv[2])) > 0:
    resource = data[data.rfind("\\n", 0, at) : at].split(":")[0].strip()
    weight = re.search(rf"(%\\w+) = .*dense_resource<{{re.escape(resource)}}>", code)[1]
    user = re.search(rf"(%\\w+) = (torch.aten.*{{weight}}\\b.*-> (.*))", code)
    wrong = (
        f"%right = {{user[2]}}\\n%by = torch.constant.float 1.05\\n{{user[1]}} = "
        f"torch.aten.mul.Scalar %right, %by : {{user[3]}}, !torch.float -> {{user[3]}}"
    )
    code = code.replace(user[0], wrong, 1)
open(sys.argv[4], "w").write(code + mark + data)
"""


def measure(folder: Path, workers: int) -> None:
    plant = folder / "plant"
    plant.write_text(_PLANT.format(python=sys.executable))
    plant.chmod(0o755)
    (folder / "hub.py").write_text((SHIPPED / "models/hub.py").read_text())
    named = 0
    for case in load_suite(SHIPPED / "models/pretrained.yaml"):
        if case.name not in _MODELS:
            continue
        keys = {"name", "frontend", "source", "inputs", "tolerance", "timeout"}
        written = {key: value for key, value in spelling_of(case).items() if key in keys}
        written["targets"] = ["iree-cpu"]
        for module, digits in _places(case.source or "", case.name):
            planted = written | {"passes": [{"tool": "plant", "args": [digits]}]}
            suite = folder / "planted.yaml"
            suite.write_text(json.dumps({"cases": [planted]}))
            out = folder / f"{case.name}-{module}"
            job_seconds, _ = _farm("run", suite, "--no-cache", "--out", out)
            failure = next(out.glob("failures/*"), out)
            seconds, output = _farm("locate", failure, "--out", out / "located")
            verdict = "MISSED"
            if output.partition("\n")[0].endswith(f", in {module}"):
                verdict = "named"
                named += 1
            summary = output.splitlines()[-1].partition(".")[0]
            print(
                f"{case.name:<9}{verdict:<7}{seconds / job_seconds:>4.1f}x the"
                f" job's {job_seconds:.0f} s, {summary:<11} {module}",
                flush=True,
            )
    print(f"named {named} of {_PLACES * len(_MODELS)}")


def _places(source: str, seed: str) -> list[tuple[str, str]]:
    """Choose modules at random, each with the first digits of its weight as MLIR spells them."""
    sys.path.insert(0, str(SHIPPED / "models"))
    program: dict[str, object] = {}
    exec(source, program)
    weights = {
        name.removesuffix(".weight"): weight.detach().numpy().tobytes()[:32].hex().upper()
        for name, weight in program["main"].named_parameters()  # type: ignore[attr-defined]
        if name.endswith(".weight") and "_embeddings" not in name
    }
    return random.Random(seed).sample(sorted(weights.items()), _PLACES)


def _farm(*words: object) -> tuple[float, str]:
    started = time.monotonic()
    command = [sys.executable, "-m", "farm", *map(str, words)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return time.monotonic() - started, done.stdout
