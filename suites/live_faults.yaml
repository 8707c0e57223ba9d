description: >
  Faults of jax 0.10.2, IREE 3.14.0, torch 2.13.0 and torch-mlir 20261001 on x86-64. Each is a known
  failure from the oldest release seen to have it. When a release fixes one, end its range there.
cases:
  - name: shift_rows_down
    link: https://github.com/openxla/xla/issues/49176
    frontend: jax
    targets: [xla-cpu]
    source: |
      def main(t):
          t = t * 3
          return t.at[1:].set(t[:-1])[None]
    inputs:
      - {shape: [6, 5], dtype: i32, start: 1}
    reference:
      source: |
        import numpy as np
        def main(t):
            return np.concatenate([t[:1], t[:-1]])[None] * 3

  - name: rank7_product_sum
    link: https://github.com/jax-ml/jax/issues/40412
    frontend: jax
    targets: [xla-cpu]
    source: &rank7 |
      def main(p, q):
          return (p * q).sum(3)
    inputs:
      - {shape: [4, 1, 3, 2, 8, 8, 8], dtype: f32, range: [1, 2]}
      - {shape: [4, 1, 3, 2, 8, 8, 8], dtype: f32, range: [1, 2]}
    reference: {source: *rank7}

  - name: bias_returned_unchanged
    link: https://github.com/iree-org/iree/issues/16168
    frontend: mlir
    targets: [iree-cpu]
    source: |
      func.func @main(%m: tensor<3x4xi32>, %v: tensor<4xi32>, %bias: tensor<3xi32>) -> (tensor<3xi32>, tensor<3xi32>) {
        %y = linalg.matvec ins(%m, %v : tensor<3x4xi32>, tensor<4xi32>) outs(%bias : tensor<3xi32>) -> tensor<3xi32>
        return %y, %bias : tensor<3xi32>, tensor<3xi32>
      }
    inputs:
      - {shape: [3, 4], dtype: i32, start: 0}
      - 4xi32=1 2 3 4
      - 3xi32=1000 2000 3000
    reference:
      outputs:
        - 3xi32=1020 2060 3100
        - 3xi32=1000 2000 3000

  - name: while_drops_a_carry
    link: https://github.com/iree-org/iree/issues/24722
    frontend: mlir
    targets: [iree-cpu]
    source: |
      func.func @main(%start: tensor<1xi32>, %probe: tensor<1xi32>) -> tensor<1xi32> {
        %i0 = arith.constant 0 : index
        %cap = arith.constant 50 : i32
        %r = scf.while (%a = %start, %b = %probe) : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32> {
          %seen = tensor.extract %b[%i0] : tensor<1xi32>
          %go = arith.cmpi slt, %seen, %cap : i32
          scf.condition(%go) %a : tensor<1xi32>
        } do {
        ^bb0(%cur: tensor<1xi32>):
          %dbl = arith.addi %cur, %cur : tensor<1xi32>
          %sq = arith.muli %cur, %cur : tensor<1xi32>
          scf.yield %dbl, %sq : tensor<1xi32>, tensor<1xi32>
        }
        return %r : tensor<1xi32>
      }
    inputs: [1xi32=1, 1xi32=0]
    reference: {outputs: [1xi32=16]}

  - name: merge_two_dynamic_dims
    link: https://github.com/llvm/torch-mlir/issues/4743
    frontend: torch
    targets: [iree-cpu]
    source: |
      def main(x):
          return x.reshape(x.shape[0] * x.shape[1], 6)
    inputs:
      - {shape: [5, 4, 2, 3], dtype: f32, start: 0, dynamic: [0, 1]}
  - name: place_of_a_maximum_by_columns
    link: https://github.com/pytorch/pytorch/issues/197434
    frontend: torch
    targets: [inductor-cpu]
    source: |
      import torch
      def main(image):
          return torch.nn.functional.max_pool2d(image, 6, return_indices=True)[1]
    inputs:
      - shape: [1, 1, 6, 6]
        dtype: f32
        strides: [36, 36, 1, 6]
        values: [0, 0, 9, 0, 0, 0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2,
                 3, 3, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 5, 5, 5, 5, 5, 5]
    reference: {outputs: [1x1x1x1xi64=2]}

  - name: patches_folded_by_two_threads
    link: https://github.com/pytorch/pytorch/issues/191837
    frontend: torch
    targets: [inductor-cpu]
    threads: 2
    source: |
      import torch
      def main(patches):
          columns = patches.permute(2, 1, 0).flatten(0, 1)
          return torch.nn.functional.fold(columns, (8, 8), (2, 2), stride=2)
    inputs: [{shape: [16, 4, 3], dtype: f32, start: 1}]

  - name: vectorised_past_the_last_trip
    link: https://github.com/llvm/llvm-project/issues/218120
    frontend: mlir
    targets: [mlir-cpu]
    source: |
      memref.global "private" @row : memref<4xi32> = dense<[1, 2, 3, 4]>
      func.func @main() {
        %row = memref.get_global @row : memref<4xi32>
        affine.for %i = 0 to 3 {
          %x = affine.load %row[%i] : memref<4xi32>
          %square = arith.muli %x, %x : i32
          affine.store %square, %row[%i] : memref<4xi32>
        }
        %untouched = affine.load %row[3] : memref<4xi32>
        vector.print %untouched : i32
        return
      }
    passes:
      - {tool: mlir, pipeline: "func.func(affine-super-vectorize{virtual-vector-size=2})"}
    reference: {prints: "4"}

known:
  - case: place_of_a_maximum_by_columns
    versions: {torch: ">=2.13"}
    status: mismatch
    stage: compare
    match: "^output 0: wrong value"
    within: {elements: 1, max_abs: 10}
    reason: the index counts the elements in the order of memory, and not by rows
  - &folded
    case: patches_folded_by_two_threads
    versions: {torch: ">=2.13"}
    strict: false  # it depends on the width of the CPU's vectors
    status: mismatch
    stage: compare
    match: "^output 0: wrong value"
    reason: with threads, an atomic add is given its offset twice, and may land outside the output
  - {<<: *folded, status: crash, stage: execute, match: "SIGSEGV|SIGABRT|free|malloc|corrupt"}
  - case: vectorised_past_the_last_trip
    versions: {torch-mlir: ">=20261001"}
    status: mismatch
    stage: compare
    match: ^printed the wrong text$
    reason: the last vector is not masked, so it squares an element that the loop never reaches
  - case: shift_rows_down
    versions: {jaxlib: ">=0.9.2"}
    strict: false  # seen on x86-64 only
    status: mismatch
    stage: compare
    match: "output 0: wrong value"
    reason: the shift reads rows that it has already overwritten
  - case: rank7_product_sum
    versions: {jaxlib: ">=0.10.2"}
    strict: false  # as above
    status: crash
    stage: execute
    match: SIGSEGV
    reason: the compiled sum dies of SIGSEGV and prints nothing
  - case: bias_returned_unchanged
    target: iree-*
    versions: {iree-base-compiler: ">=3.0"}
    status: mismatch
    stage: compare
    match: "^output 1: wrong value"
    within: {elements: 3, max_abs: 100}
    reason: the product is accumulated into the bias, which is also returned
  - case: while_drops_a_carry
    versions: {iree-base-compiler: ">=3.3,!=3.11.*,!=3.12.*,!=3.13.*"}
    status: crash
    stage: compile
    match: SIGSEGV
    reason: iree-compile dies of SIGSEGV on a loop whose condition passes on one carry of two
  - case: while_drops_a_carry
    versions: {iree-base-compiler: ">=3.0,<3.3"}
    <<: &invalid_loop
      status: error
      stage: compile
      match: scf\.while.* has 2 operands, but .* needs 4
      reason: iree-compile rewrites the loop into one that does not verify
  - case: while_drops_a_carry
    versions: {iree-base-compiler: ">=3.11,<3.14"}
    <<: *invalid_loop
  - case: merge_two_dynamic_dims
    target: iree-*
    versions: {iree-base-compiler: ">=3.12"}
    status: error
    stage: execute
    match: dimension 1 mismatch; expected 1 but have 4
    reason: the module insists that the second dynamic dimension is 1
  - case: merge_two_dynamic_dims
    target: iree-*
    versions: {iree-base-compiler: ">=3.0,<3.12"}
    status: mismatch
    stage: compare
    match: "output 0: wrong shape"
    within: {gave: {output 0: 5x6xf32}}
    reason: the result has the wrong shape
  - case: merge_two_dynamic_dims
    target: linalg-cpu
    status: crash
    stage: execute
    match: ^a write outside an allocation$
    reason: torch-mlir casts the second dynamic dimension to 1, so the result's buffer is too small
