"""Resolves what a case gives its program and expects of it, for one call or for each of many."""

from dataclasses import dataclass

from farm.suite.attachments import Attachments
from farm.suite.catalog import UnloadableFrontend, frontend_of
from farm.suite.matrix import Complain, Params, fill_text
from farm.suite.schema import AnyReference, CallSpec, CaseSpec, Inputs, InputsFrom, Reference
from farm.support.documents import Keys
from farm.targets.registry import PASSES


@dataclass(frozen=True)
class Calls:
    params: Params
    files: Attachments
    complain: Complain

    def resolve(self, case: CaseSpec) -> tuple[CallSpec, ...]:
        if "calls" in case.model_fields_set and not case.calls:
            self.complain(["calls"], "must not be empty")
        if case.calls and case.inputs:
            self.complain(["inputs"], "a case with `calls` gives the inputs in each call")
        if case.calls and not frontend_of(case.frontend).takes_calls:
            self.complain(
                ["calls"], f"{_named(case)} has no module whose state lasts between calls"
            )
        return tuple(
            call.model_copy(
                update={
                    "entry": call.entry or case.entry,
                    "inputs": self.inputs(case, call.inputs, ["calls", at]),
                    "reference": self.reference(case, call.reference, ["calls", at]),
                }
            )
            for at, call in enumerate(case.calls)
        )

    def inputs(self, case: CaseSpec, inputs: Inputs, within: Keys) -> Inputs:
        keys = [*within, "inputs"]
        if not isinstance(inputs, InputsFrom):
            return self.files.add_tensors(inputs, keys)
        if not frontend_of(case.frontend).has_input_functions:
            self.complain(keys, f"{_named(case)} has no function to take them from: list tensors")
        return inputs

    def reference(self, case: CaseSpec, own: AnyReference, within: Keys) -> AnyReference:
        frontend, name = frontend_of(case.frontend), _named(case)
        reference = own or case.reference or frontend.reference
        keys = [*within, "reference"] if own else ["reference"]
        if isinstance(frontend, UnloadableFrontend):
            return None
        if reference is None and case.expect == "pass" and case.targets != (PASSES,):
            whom = "call" if within else "case"
            words = f"{name} has no reference of its own: give the {whom} a `reference`"
            self.complain(within, words)
        if reference == "eager" and frontend.reference != "eager":
            self.complain(keys, f"{name} has no eager mode")
        if reference == "interpreter" and not {"stablehlo", "mlir"} & set(frontend.emits):
            self.complain(keys, f"the interpreter reads StableHLO, which {name} does not give")
        elif reference == "interpreter" and within and frontend.imports:
            self.complain(keys, "the interpreter keeps no state from call to call")
        if not isinstance(reference, Reference):
            return reference  # type: ignore[return-value]  # a front end's default is one of these
        if reference.outputs:
            outputs = self.files.add_tensors(reference.outputs, [*keys, "outputs"])
            return reference.model_copy(update={"outputs": outputs})
        text, keys = reference.source or "", [*keys, "file"]
        if reference.file is not None:
            text = self.files.read(reference.file, keys)
            text = fill_text(text, self.params, keys, self.complain, python=True)
        self.files.add_imports(text, reference.file, keys[:-1])
        return Reference(source=text)


def _named(case: CaseSpec) -> str:
    return f"`{case.frontend}`" if isinstance(case.frontend, str) else "a command"
