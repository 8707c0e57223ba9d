"""Back ends. Each module has these steps, around a folder that only it understands:

build(ir, entry, device, output)                     unless the compiler is an executable
execute(built, declared, entry, device, output)      writes the actual outputs
time_runs(...)                                       gives one run's seconds, for `farm bench`
connect(device)                                      opens a device, before a worker serves jobs

What `execute` allocates is poisoned, unless the module sets POISONS_ITS_OWN_MEMORY.
"""
