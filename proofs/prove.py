"""Runs shipped cases on releases that had their faults: `prove.py [NAME...]`.

Each job listed here must fail as its known entry says. One that no longer catches its bug is
`fixed` or `changed`, and one whose entry is gone merely passes: either way, its proof fails.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent

PAD = "replication_pad::torch_dialect_2d@iree-cpu"
REVERSE = "fixed_faults::reverse_a_slice@iree-cpu"
EMPTY_SUM = "fixed_faults::sum_over_an_empty_dim@iree-cpu"
UNRANKED = "fixed_faults::unranked_is_refused@iree-cpu"
SORT = "fixed_faults::sort_each_row@iree-cuda-sim"
AFFINE = "affine_lowering_as_reported::mlir_{}@mlir-cpu"

# name: [(the IREE release, the jobs that catch their fault on it, those that pass on it)]
PROOFS: dict[str, list[tuple[str | None, list[str], list[str]]]] = {
    "pad": [("3.0.0", [PAD], []), ("3.6.0", [PAD], []), ("3.7.0", [], [PAD])],
    "fixed_faults": [
        ("3.3.0", [REVERSE, EMPTY_SUM, UNRANKED], []),
        ("3.10.0", [REVERSE, EMPTY_SUM, UNRANKED], []),
        ("3.11.0", [EMPTY_SUM, UNRANKED], [REVERSE]),
        ("3.12.0", [EMPTY_SUM], [REVERSE, UNRANKED]),
    ],
    "sort": [("3.0.0", [SORT], []), ("3.3.0", [SORT], []), ("3.4.0", [], [SORT])],
    "affine": [(None, [AFFINE.format(15), AFFINE.format(16)], [])],
}


def holds(release: str | None, caught: list[str], passing: list[str]) -> bool:
    """Whether, on this IREE release, the `caught` jobs fail as known and the others pass."""
    wanted = dict.fromkeys(caught, "known") | dict.fromkeys(passing, "pass")
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "farm", "run", "suites", "proofs", "--out", out]
        command += ["--also", "iree-cuda-sim"]
        command += [f"--id={id}" for id in wanted]
        if release:
            command.append(f"--with=iree-base-compiler=={release}")
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
        lines = [] if done.returncode else Path(out, "results.jsonl").read_text().splitlines()
    results = [json.loads(line) for line in lines]
    found = {}
    for result in results:
        verdict = result["verdict"]
        found[result["id"]] = result["status"] if verdict == "ok" else verdict
    if found != wanted:
        print(f"{done.stdout}\nNOT PROVEN on {release or 'the installed tools'}: wanted {wanted}")
        return False
    label = f"IREE {release}" if release else ""
    for result in results:
        how = f"caught: {result['signature']}" if result["id"] in caught else "passes"
        print(f"{label:<12} {result['id']} {how}", flush=True)
    return True


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - PROOFS.keys():
        sys.exit(f"there is no proof {unknown.pop()}; choose from {', '.join(PROOFS)}")
    names = sys.argv[1:] or list(PROOFS)
    held = [holds(*proof) for name in names for proof in PROOFS[name]]
    sys.exit(not all(held))
