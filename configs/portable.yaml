# For a bundle that other machines will run: CPU code for any x86-64 with AVX2, not for this host.
flags:
  iree-cpu: [--iree-llvmcpu-target-cpu=x86-64-v3]
