"""The dtypes that suites can name, and the largest tensor."""

MAX_TENSOR_BYTES = 16 << 30
MAX_RANK = 32
PAST_THE_LIMIT = f"is past the limit of {MAX_TENSOR_BYTES >> 30} GiB and rank {MAX_RANK}"

# Each dtype, with NumPy's name for it and its size in bytes.
DTYPES = {
    "i1": ("bool", 1),
    "i8": ("int8", 1),
    "i16": ("int16", 2),
    "i32": ("int32", 4),
    "i64": ("int64", 8),
    "ui8": ("uint8", 1),
    "ui16": ("uint16", 2),
    "ui32": ("uint32", 4),
    "ui64": ("uint64", 8),
    "f16": ("float16", 2),
    "bf16": ("bfloat16", 2),
    "f32": ("float32", 4),
    "f64": ("float64", 8),
    "complex64": ("complex64", 8),
    "complex128": ("complex128", 16),
    "f8E4M3FN": ("float8_e4m3fn", 1),
    "f8E5M2": ("float8_e5m2", 1),
    "f8E4M3FNUZ": ("float8_e4m3fnuz", 1),
    "f8E5M2FNUZ": ("float8_e5m2fnuz", 1),
    "f4E2M1FN": ("float4_e2m1fn", 1),
    "i4": ("int4", 1),
    "ui4": ("uint4", 1),
}
FOUR_BIT = ("f4E2M1FN", "i4", "ui4")  # one to a byte in files, whatever a runtime does
# NumPy has these only through ml_dtypes, and the .npy format cannot express them.
EXTENDED = ("bf16", "f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ", *FOUR_BIT)
MLIR_SPELLINGS = {"complex64": "complex<f32>", "complex128": "complex<f64>"}
DTYPE_NAMES = {
    **{name: name for name in DTYPES},
    **{numpy_name: name for name, (numpy_name, _) in DTYPES.items()},
    **{spelling: name for name, spelling in MLIR_SPELLINGS.items()},
    **{f"si{bits}": f"i{bits}" for bits in (4, 8, 16, 32, 64)},
}
