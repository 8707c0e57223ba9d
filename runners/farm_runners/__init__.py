"""What runs inside the isolated processes. Needs only NumPy, ml_dtypes and a toolchain."""
