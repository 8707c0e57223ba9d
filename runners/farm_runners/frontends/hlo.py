"""XLA's HLO text, lifted to StableHLO, which is all that JAX's client takes."""

import re
from pathlib import Path

from jax._src.lib import _jax, xla_client
from jaxlib.mlir import ir

from farm_runners.frameworks import stablehlo
from farm_runners.protocol.outcomes import Broken

# Lifting drops these, so the compiler would be given another program.
_LOST = {
    "a schedule": r"\bis_scheduled=true",
    "`input_output_alias`": r"\binput_output_alias=",
    "`buffer_donor`": r"\bbuffer_donor=",
    "`control-predecessors`": r"\bcontrol-predecessors=",
    "a `backend_config`": r"(?m)^(?!.* custom-call\().*\bbackend_config=",
}
_LAYOUT = re.compile(r"\b\w+\[[\d,<=?]*\]\{([\d,]*)(:[^}]*)?\}")
_XLAS_OWN = re.compile(r'(?m)^\s*(?:%[^=\n]+ = )?"?mhlo\.(\w+)')
# StableHLO lacks these too, but XLA turns their CHLO back into the very same operations.
_IN_CHLO = {
    r"mhlo\.(erf|sinh|cosh|asinh?|acosh?|atanh) (%\S+) : (tensor<\S+>)": r"chlo.\1 \2 : \3 -> \3",
    r"mhlo\.topk(\(%\S+, k = \d+\))": r"chlo.top_k\1",
}


def lower(
    program: str, entry: str, seed: int, dynamic: list[list[int]], form: str, output: str
) -> None:
    Path(output).write_text(lifted(program))


def lifted(program: str) -> str:
    try:
        module = xla_client.hlo.hlo_module_from_text(Path(program).read_text())
        code = _jax.mlir.hlo_to_stablehlo(module.as_serialized_hlo_module_proto())
        text = str(stablehlo.parse_text(code))
    except (RuntimeError, ValueError, ir.MLIRError) as error:
        raise Broken(f"the program is not HLO that this XLA can read\n{error}") from error
    for pattern, spelling in _IN_CHLO.items():
        text = re.sub(pattern, spelling, text)
    lost = _lost_in_lifting(module.to_string(), text)
    if lost:
        raise Broken(
            f"the HLO has {', and '.join(lost)}, which lifting it to StableHLO would change\n"
            "Take the module from before optimisation, or use a command that `accepts: hlo`."
        )
    return text


def _lost_in_lifting(hlo: str, lifted_text: str) -> list[str]:
    operations = dict.fromkeys(_XLAS_OWN.findall(lifted_text))
    lost = [f"a `{name.replace('_', '-')}`" for name in operations if name != "return"]
    lost += [name for name, pattern in _LOST.items() if re.search(pattern, hlo)]
    for shape in _LAYOUT.finditer(hlo):
        order = [int(dim) for dim in shape[1].split(",") if dim]
        if shape[2] or order != sorted(order, reverse=True):
            return [*lost, f"the layout of `{shape[0]}`"]
    return lost
