"""Back ends. Each module has these steps, which share a build folder in its own format:

build        compiles, unless the compiler is an executable
execute      makes the job's calls, and writes their outputs
time_runs    returns the seconds that one run takes, for `farm bench`
connect      opens a device, before a worker serves jobs

Their arguments are those that the module of the same name in `farm/targets` gives them.
What `execute` allocates is poisoned, unless the module sets POISONS_ITS_OWN_MEMORY.
"""
