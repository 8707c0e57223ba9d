"""Derives each output's true value, and how far rounding may move it, from the program itself.

A program is run several times in lockstep, one operation at a time, in f64. `ensemble` holds a
value in all those runs, `shaker` applies an operation to them, and `models` and `sums` say what
rounding can do to each kind of operation. `bounds` turns the outputs into files for the comparison.

`stablehlo`, `jax`, `torch` and `onnx` each walk one kind of program, and have the step `derive`.
"""
