"""Front ends. Each module has two steps:

lower(program, entry, seed, dynamic, form, output)   writes MLIR in the form that a target reads
eager(program, entry, seed, output)                  writes the outputs of the framework itself
"""
