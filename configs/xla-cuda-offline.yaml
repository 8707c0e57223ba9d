# The gate, with just enough of JAX's CUDA plugin (about 600 MB) to compile xla-cuda jobs on a host
# that has no GPU. The versions must be those of the installed jax.
extends: gate
toolchain: xla-cuda-offline
toolchains:
  xla-cuda-offline:
    with: [jax-cuda12-plugin==0.10.2, nvidia-cuda-nvcc-cu12==12.9.86]
