"""The offline kit: `build` writes it here, and `run` is its script for the GPU host."""
