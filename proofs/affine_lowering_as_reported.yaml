description: >
  The crash behind suites/affine_lowering.yaml, on the releases that have it and with the pass
  names of their day. Needs Debian's mlir-15-tools and mlir-16-tools.
defaults:
  link: https://github.com/llvm/llvm-project/issues/59929
  tags: [affine, proof]
  frontend: mlir
  targets: [mlir-cpu]
  source: |
    !column = tensor<13x21x1xi32>
    !block = tensor<13x21x3xi32>
    func.func @main(%mask: !column, %bits: !block) -> !block {
      %flipped = "tosa.bitwise_xor"(%mask, %bits) : (!column, !block) -> !block
      return %flipped : !block
    }
  expect: compile-only
cases:
  - name: mlir_16
    passes:
      - tool: mlir-opt-16
        pipeline: builtin.module(func.func(tosa-to-linalg))
        contains: [linalg\.generic]
      - tool: mlir-opt-16
        args: &sequence
          - -func-bufferize
          - -linalg-bufferize
          - -convert-linalg-to-affine-loops
          - -affine-loop-coalescing
          - -affine-data-copy-generate=generate-dma=false fast-mem-space=0 skip-non-unit-stride-loops
          - -affine-parallelize
          - -lower-affine

  - name: mlir_15
    passes:
      - tool: mlir-opt-15
        pipeline: func.func(tosa-to-linalg)  # to MLIR 15, builtin.module(...) means a nested module
        contains: [linalg\.generic]
      - tool: mlir-opt-15
        args: *sequence
known:
  - case: mlir_*
    status: crash
    stage: passes
    match: lower-affine
    reason: lower-affine dies of SIGSEGV on an affine.parallel that has an empty list of bounds
