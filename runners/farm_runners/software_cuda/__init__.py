"""A software CUDA device: a stand-in for NVIDIA's driver library, with a PTX interpreter."""
