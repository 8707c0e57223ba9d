# Holds floats to fixed tolerances, in place of the bounds that are derived from each program.
tolerances:
  f16: {rtol: 2e-3, atol: 1e-3}
  bf16: {rtol: 1.6e-2, atol: 8e-3}
  f32: {rtol: 1e-5, atol: 1e-5}
  f64: {rtol: 1e-10, atol: 1e-12}
  complex64: {rtol: 1e-5, atol: 1e-5}
  complex128: {rtol: 1e-10, atol: 1e-12}
