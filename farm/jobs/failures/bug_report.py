"""A bug report in Markdown, ready to paste."""

import shlex
from pathlib import Path

from farm.jobs.workspace import StepResults
from farm.runs.results import Result
from farm.suite.case import Case
from farm.support import machine
from farm.support.text import code, fenced
from farm_runners.protocol.actions import Call, Step
from farm_runners.protocol.lit_files import ALONE, lit_details
from farm_runners.protocol.outcomes import Outcome

_LONGEST_PART = 12_000  # characters; an issue on GitHub holds 65,536


def write(folder: Path, case: Case, results: StepResults, result: Result) -> str:
    """Return the text of a failure's bug report, with excerpts of the files in its folder."""
    steps = [done.step for done in results if done.step.under_test]
    fault = results[-1].step
    facts = {
        **result.versions,
        "cpu": machine.cpu()[0],
        "device": result.device,
        "arch": result.arch,
    }
    parts = [
        f"# {result.status.capitalize()} at {result.stage} on {result.target}:"
        f" {code(result.signature or '')}",
        fenced(result.message),
        "## Program",
        _excerpt(folder, case.program),
    ]
    ir = _last_tool_input(steps, case.program)
    if ir != case.program:
        parts += [f"The IR that the last tool was given, {code(ir)}:", _excerpt(folder, ir)]
    parts += [
        "## To reproduce",
        *_how_to_reproduce(folder, case, steps, results[-1].outcome),
        "## Environment",
        "\n".join(f"- {name}: {code(value)}" for name, value in facts.items() if value),
    ]
    log = folder / f"{fault.name}.log"
    if log.exists() and log.stat().st_size:
        parts += ["## Log", _excerpt(folder, f"{fault.name}.log")]
    return "\n\n".join(parts) + "\n"


def _how_to_reproduce(folder: Path, case: Case, steps: list[Step], outcome: Outcome) -> list[str]:
    if not case.lit:
        return [
            fenced("\n".join(map(_command, steps)), "sh"),
            "The attached folder has the inputs and the expected outputs as `.npy` files. There,"
            " `sh repro.sh` runs these steps, and exits 1 while the fault lasts.",
        ]
    command = lit_details(outcome).get("command") or shlex.join(["lit", "-v", case.origin])
    words = (
        f"This is from the lit test {code(case.origin)}. In the attached folder, `sh repro.sh`"
        " runs the test where it lies, and exits 1 while the fault lasts."
    )
    if (folder / ALONE).exists():
        words += f" `farm run {ALONE}` runs the command that crashed, and needs no checkout."
    return [fenced(command, "sh"), words]


def _last_tool_input(steps: list[Step], program: str) -> str:
    """Return the file that the last pass or compiler read, or `program` if none read a file."""
    for step in reversed(steps):
        if step.stage in ("passes", "compile"):
            for name in step.reads:
                if not name.endswith("/"):
                    return name
    return program


def _command(step: Step) -> str:
    """Return a step as a line of shell: its command, or a comment if it is a Python call."""
    env = [f"{name}={value}" for name, value in step.env.items()]
    if not isinstance(step.action, Call):
        prefix = ["env", *env] if env else []
        return shlex.join([*prefix, step.culprit, *step.action.argv])
    words = [
        f"{step.stage}, through {step.culprit}'s Python API",
        shlex.join(env),
        step.action.args.get("pipeline"),
    ]
    text = " ".join(str(word) for word in words if word)
    # Keep it on one line, or what follows a line break would not be a comment.
    return "# " + " ".join(text.split())


def _excerpt(folder: Path, name: str) -> str:
    language = {".py": "python", ".mlir": "mlir", ".log": ""}.get(Path(name).suffix)
    if language is None or not (folder / name).is_file():
        return f"See {code(name)}."
    with open(folder / name, errors="replace") as file:
        text = file.read(_LONGEST_PART + 1)
    if "\0" in text and language == "mlir":  # bytecode
        return f"See {code(name)}."
    excerpt = fenced(text[:_LONGEST_PART], language)
    if len(text) > _LONGEST_PART:
        excerpt += f"\n\nCut short here; the whole is {code(name)}."
    return excerpt
