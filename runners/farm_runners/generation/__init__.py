"""Writes programs for `farm fuzz`, and shrinks them for it and for `farm reduce`.

`stablehlo` and `torch` are runners with the same four functions: `generate`, `study`, `keeping`
and `simpler`. Both execute a program one operation at a time as they write or edit it, so they know
every value, and can reject an operation that has no one right answer.
"""
