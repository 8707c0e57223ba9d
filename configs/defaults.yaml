# Every setting, with its default. Profiles and your own files are laid over this one: mappings
# merge, and anything else is replaced. A path is relative to the file that gives it.

workers: null        # null: as many as the host's cores and memory allow
seed: 0
retries: 0
repeat: 1            # how often each job executes. Every time is compared
allow_flaky: false
allow_untested: false  # true: a job that the baseline tested may be skipped, or only compiled
require: null        # cuda, or a list of kinds of device: a run without one has no answer
known: []            # files of known failures, as --known gives them
keep: false          # true: a job that does not fail leaves a folder too
results: null        # where runs land and the history lies; null: ./results

limits:
  timeout: 120       # seconds for each step, unless its case says otherwise
  memory: null       # resident, for each step; null: 8GiB, or a worker's share of the host if less
  gpu_memory: null   # for each job; null: no limit
  log: 1MiB          # kept of each step's output, half from each end

# A float's bound is derived from its program, unless its case or this gives a tolerance for its dtype,
# as in `f32: {rtol: 1e-5, atol: 1e-5}`. Integers and booleans are exact.
tolerances: {}
# What elementary functions are allowed under a derived bound, as in `tanh: {ulp: 8}` or
# `sin: {abs: 1e-7}`. The others keep the farm's own figures.
accuracy: {}

# Compiler flags by target. A case's flag replaces the one of its name. The farm adds those that
# choose the device, and keeps IREE from narrowing f64.
flags:
  iree-cpu: [--iree-llvmcpu-target-cpu=host]
  iree-cuda: []
  iree-vulkan: []
  xla-cpu: []
  xla-cuda: []

# Your own targets and front ends, by name. For example:
#   targets:
#     o3: {like: iree-cpu, flags: [--iree-opt-level=O3]}
#     npu:
#       accepts: stablehlo
#       compile: [./npu-compile, "{program}", -o, "{module}"]
#       run: [./npu-run, "{module}", "{inputs}", "{outputs}"]
#   frontends:
#     mine: {command: [./export.sh, "{source}", "{program}"], emits: stablehlo}
targets: {}
frontends: {}
also: []  # targets to add to every case that they can take

devices:
  slots: 1              # jobs on one device at a time, over all runs on the host
  fresh_workers: false  # true: a new process for every job
  cuda_arch: null       # like sm_90; null: the oldest card's here, or sm_80 if there is none
  lease_dir: /tmp/compiler-farm-leases  # the same for every user of the host

cache:
  enabled: true
  dir: null          # null: the user's cache folder
  max_size: 5GiB
  audit: false       # true: redo every import and reference, and report an entry that differs

history:
  record: false             # true: also index a run that --out puts outside `results`
  keep_failures_days: null  # delete the failure folders of older runs; result lines always stay

# The toolchain in use is `toolchain`, one of these named sets. For example:
#   toolchains:
#     old: {with: [iree-base-compiler==3.6.0]}
#     mine: {tools: {iree-compile: build/tools/iree-compile}, python: build/venv/bin/python}
toolchains: {}
toolchain: null
