"""Front ends. Each module has these steps:

lower(program, entry, seed, dynamic, form, output)   writes MLIR in the form that a target reads
eager(program, entry, seed, output)                  writes the outputs of the framework itself
write_inputs(program, seed, given, key)              if functions of its programs can give inputs
"""
