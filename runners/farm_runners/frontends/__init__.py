"""Front ends. Each module has these steps:

lower(program, entry, seed, dynamic, form, output)   writes MLIR in the form that a target reads
eager(program, entry, seed, output)                  writes the outputs of the framework itself
write_inputs(program, seed, calls, given, key)       if functions of its programs can give inputs

A front end whose programs can keep a state is given `calls` in place of `dynamic`.
"""
