# For a bundle that other machines will run: CPU code for any x86-64 with AVX2, not for this host.
flags:
  iree-cpu:
    - --iree-input-demote-f64-to-f32=false
    - --iree-llvmcpu-target-cpu=x86-64-v3
