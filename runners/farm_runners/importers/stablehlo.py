"""StableHLO's test data: programs that carry their inputs and check their own results.

`@main` calls `@inputs` and `@expected`, and ends in custom calls to `@check.*`. It is rewritten
to take the inputs as arguments and to return what was checked, so that the farm does the judging.
"""

import math
from functools import partial
from pathlib import Path
from typing import Any, cast

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func

from farm_runners.frameworks import stablehlo
from farm_runners.importers import cases
from farm_runners.importers.cases import Entry, Refused, Tolerance
from farm_runners.protocol.dtypes import DTYPE_NAMES
from farm_runners.tensors import Array

# As `stablehlo-translate --interpret` defines them.
_CHECKS: dict[str, Tolerance] = {
    "check.expect_eq": {"rtol": 0, "atol": 0},
    "check.expect_close": {"ulp": 3},
    "check.expect_almost_eq": {"rtol": 0, "atol": 1e-3},
    "check.eq": {"rtol": 0, "atol": 1e-4},
}


def convert(source: str, name: str, home: str, suite: str) -> list[Entry]:
    file = Path(suite, name, "program.mlir")
    return [cases.entry(name, partial(_convert, stablehlo.parse(source), home, file))]


def _convert(module: Any, home: str, file: Path) -> Entry:
    with module.context, ir.Location.unknown():
        symbols = ir.SymbolTable(module.operation)
        if "main" not in symbols or not _is_defined(symbols["main"]):
            raise Refused("it has no function @main")
        main = symbols["main"]
        body = main.entry_block
        if len(body.arguments):
            raise Refused("its @main takes arguments, for which it has no values")
        checks = [operation for operation in body.operations if _check_name(operation)]
        if len(checks) != _count_checks(module):
            raise Refused("it has a check outside the body of @main")
        if not checks:
            raise Refused("it checks nothing")
        tolerances = [_tolerance(check) for check in checks]
        actual, expected = zip(*(_sides(check, symbols) for check in checks), strict=True)
        _return_instead(body, actual, checks)
        inputs = _lift_inputs(body, symbols)
        _tidy(module, main)
        text = module.operation.get_asm().replace("${", "$${")
    return cases.write(home, file, text.encode(), inputs, list(expected), tolerances)


def _is_defined(symbol: Any) -> bool:
    return isinstance(symbol, func.FuncOp) and not symbol.is_external


def _check_name(operation: Any) -> str | None:
    if operation.operation.name != "stablehlo.custom_call":
        return None
    name: str = operation.attributes["call_target_name"].value
    return name if name.startswith("check.") else None


def _count_checks(module: Any) -> int:
    names = []

    def note(operation: Any) -> Any:
        names.append(_check_name(operation))
        return ir.WalkResult.ADVANCE

    module.operation.walk(note)
    return sum(map(bool, names))


def _tolerance(check: Any) -> Tolerance:
    name = str(_check_name(check))
    if name not in _CHECKS or len(check.operands) != 2:
        raise Refused(f"@{name} of {len(check.operands)} operands is no check that the farm knows")
    if _stated(check, "min_ulp_difference", ir.IntegerAttr, 0):
        raise Refused("the suite format cannot ask for a least difference")
    usual = _CHECKS[name]
    if "ulp" in usual:
        return {"ulp": _stated(check, "max_ulp_difference", ir.IntegerAttr, usual["ulp"])}
    if usual["atol"]:
        return usual | {"atol": _stated(check, "tolerance", ir.FloatAttr, usual["atol"])}
    return usual


def _stated(check: Any, attribute: str, kind: Any, default: float) -> float:
    if attribute not in check.attributes:
        return default
    bound = check.attributes[attribute]
    if isinstance(bound, kind) and 0 <= bound.value < math.inf:
        return cast(float, bound.value)
    raise Refused(f"its `{attribute}` is not a bound")


def _sides(check: Any, symbols: Any) -> tuple[Any, Array]:
    """Return a check's computed value and its expected tensor, which may come in either order."""
    first, second = check.operands
    for actual, expected in ((first, second), (second, first)):
        if _callee(expected.owner) == "expected":
            return actual, _returned(expected, symbols)
    for actual, expected in ((first, second), (second, first)):
        if _is_constant(expected):
            return actual, _array(expected)
    raise Refused("it checks a value against another that is computed")


def _return_instead(body: Any, values: tuple[Any, ...], checks: list[Any]) -> None:
    """Erase the checks, and make the block return `values` in place of what it returned."""
    body.operations[len(body.operations) - 1].erase()
    for check in checks:
        if any(list(verdict.uses) for verdict in check.results):
            raise Refused("it computes with the result of a check")
        check.erase()
    func.ReturnOp(values, ip=ir.InsertionPoint(body))


def _lift_inputs(body: Any, symbols: Any) -> list[Array]:
    """Turn the results of each call of @inputs into arguments, and return their values."""
    inputs = []
    for call in [operation for operation in body.operations if _callee(operation) == "inputs"]:
        for result in call.results:
            inputs.append(_returned(result, symbols))
            result.replace_all_uses_with(body.add_argument(result.type, ir.Location.unknown()))
        call.erase()
    return inputs


def _tidy(module: Any, main: Any) -> None:
    """Give @main its new type, and drop the data that nothing uses any more."""
    body = main.entry_block
    *operations, end = body.operations
    kind = ir.FunctionType.get([x.type for x in body.arguments], [x.type for x in end.operands])
    main.attributes["function_type"] = ir.TypeAttr.get(kind)
    main.attributes["sym_visibility"] = ir.StringAttr.get("public")
    for stale in {"arg_attrs", "res_attrs"} & {*main.attributes}:
        del main.attributes[stale]
    for operation in operations:
        if _callee(operation) == "expected" and not any(list(x.uses) for x in operation.results):
            operation.erase()
    stablehlo.run_passes(module, "symbol-dce")


def _callee(operation: Any) -> str | None:
    if operation.operation.name != "func.call":
        return None
    name: str = operation.attributes["callee"].value
    return name


def _is_constant(value: Any) -> bool:
    return isinstance(value, ir.OpResult) and value.owner.operation.name == "stablehlo.constant"


def _returned(result: Any, symbols: Any) -> Array:
    """Return the constant that the callee gives for this result of a call."""
    name = _callee(result.owner)
    function = symbols[name]
    if _is_defined(function):
        *_, end = function.entry_block.operations
        value = end.operands[ir.OpResult(result).result_number]
        if _is_constant(value):
            return _array(value)
    raise Refused(f"its @{name} gives something other than constants")


def _array(constant: Any) -> Array:
    element = str(constant.type.element_type)
    if element not in DTYPE_NAMES:
        raise Refused(f"the suite format has no tensors of {element.partition('<')[0]}")
    if "dense<" not in str(constant.owner):
        raise Refused("it has data that is not spelled `dense<...>`")
    return stablehlo.from_constant(constant)
