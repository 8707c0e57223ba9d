"""Settles what each call of a case is given, and which reference judges it."""

from dataclasses import dataclass

from farm.suite.attachments import Attachments
from farm.suite.catalog import UnloadableFrontend, frontend_of, reference_of
from farm.suite.matrix import Complain, Params, fill_text
from farm.suite.schema import AnyReference, CallSpec, CaseSpec, Inputs, InputsFrom, ReferenceSpec
from farm.support.documents import Keys
from farm.targets import Frontend


@dataclass(frozen=True)
class CallSettler:
    """Resolves the entry, the inputs and the reference of each call of one case."""

    case: CaseSpec
    params: Params
    files: Attachments
    complain: Complain

    def settled_calls(self) -> tuple[CallSpec, ...]:
        """Return the calls with the case's defaults applied, and their files attached or read."""
        case = self.case
        if case.keeps_state and case.inputs:
            self.complain(["inputs"], "a case with `calls` gives the inputs in each call")
        if case.keeps_state and not self._frontend.takes_calls:
            self.complain(["calls"], f"{self._label} gives no module to make several calls on")
        settled = []
        for at, call in enumerate(case.each_call):
            place: Keys = ["calls", at] if case.keeps_state else []
            changes = {
                "entry": call.entry or case.entry,
                "inputs": self._inputs(call.inputs, [*place, "inputs"]),
                "reference": self._reference(call.reference, place),
            }
            settled.append(call.model_copy(update=changes))
        return tuple(settled)

    @property
    def _frontend(self) -> Frontend:
        return frontend_of(self.case.frontend)

    @property
    def _label(self) -> str:
        """The front end's name, as messages give it."""
        if isinstance(self.case.frontend, str):
            return f"`{self.case.frontend}`"
        return "a command"

    def _inputs(self, inputs: Inputs, keys: Keys) -> Inputs:
        if not isinstance(inputs, InputsFrom):
            return self.files.add_tensors(inputs, keys)
        if not self._frontend.has_input_functions:
            self.complain(keys, f"{self._label} has no function to take them from: list tensors")
        return inputs

    def _reference(self, own: AnyReference, place: Keys) -> AnyReference:
        case, frontend = self.case, self._frontend
        if isinstance(frontend, UnloadableFrontend):
            return None
        written = own or case.reference or frontend.reference
        keys = [*place, "reference"] if own else ["reference"]
        if isinstance(written, ReferenceSpec):
            return self._with_its_files(written, keys)
        if written is None:
            if case.expect == "pass" and not case.ends_after_passes:
                whom = "call" if place else "case"
                words = f"{self._label} has no reference of its own: give the {whom} a `reference`"
                self.complain(place, words)
            return None
        if isinstance(written, dict):
            ((name, setting),) = written.items()
        else:
            name, setting = written, None
        if objection := reference_of(name, setting).objection(frontend, case.keeps_state):
            self.complain(keys, f"{self._label} {objection}")
        return written

    def _with_its_files(self, written: ReferenceSpec, keys: Keys) -> ReferenceSpec:
        if written.outputs:
            outputs = self.files.add_tensors(written.outputs, [*keys, "outputs"])
            return written.model_copy(update={"outputs": outputs})
        text = written.source or ""
        if written.file is not None:
            text = self.files.read(written.file, [*keys, "file"])
            text = fill_text(text, self.params, [*keys, "file"], self.complain, python=True)
        self.files.add_imports(text, written.file, keys)
        return ReferenceSpec(source=text)
