"""The code that runs in the isolated processes. It needs only NumPy, ml_dtypes and a toolchain."""
