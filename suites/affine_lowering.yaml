description: >
  Affine loop transformations, lowered and then run. MLIR 15 and 16 crash in lower-affine once the
  loops of a broadcast xor have been coalesced, given copy buffers and made parallel.
defaults:
  frontend: mlir
  link: https://github.com/llvm/llvm-project/issues/59929
  tags: [affine]
  targets: [mlir-cpu]
  source: |
    !column = tensor<13x21x1xi32>
    !block = tensor<13x21x3xi32>
    func.func @main(%mask: !column, %bits: !block) -> !block {
      %flipped = tosa.bitwise_xor %mask, %bits : (!column, !block) -> !block
      return %flipped : !block
    }
  inputs:
    - {shape: [13, 21, 1], dtype: i32, range: [-2147483648, 2147483647]}
    - {shape: [13, 21, 3], dtype: i32, range: [-2147483648, 2147483647]}
  reference:
    source: |
      def main(mask, bits):
          return mask ^ bits
cases:
  - name: reported_sequence
    description: The reported passes, with one-shot-bufferize for the two that MLIR has dropped.
    passes:
      - &to_affine
        tool: mlir
        pipeline: >-
          func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor),
          one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map},
          func.func(convert-linalg-to-affine-loops)
        contains: [affine\.for]
        absent: [tosa\., linalg\., tensor<]
      - &coalesce
        tool: mlir
        pipeline: func.func(affine-loop-coalescing)
        contains: [floordiv]
      - &try_to_copy  # today it makes no buffers for a coalesced loop; MLIR 16 made faulty ones
        tool: mlir
        pipeline: &copies >-
          func.func(affine-data-copy-generate{generate-dma=false fast-mem-space=0 skip-non-unit-stride-loops})
      - &parallelize
        tool: mlir
        pipeline: func.func(affine-parallelize)
        contains: [affine\.parallel]
      - &lower_parallel
        tool: mlir
        pipeline: lower-affine
        contains: [scf\.parallel]
        absent: [affine\.]

  - name: reported_sequence_other_types
    description: Another dimension is the broadcast one, and the elements are narrower or wider.
    source: |
      !row = tensor<5x1x7x${dtype}>
      !block = tensor<5x4x7x${dtype}>
      func.func @main(%mask: !row, %bits: !block) -> !block {
        %flipped = tosa.bitwise_xor %mask, %bits : (!row, !block) -> !block
        return %flipped : !block
      }
    matrix:
      dtype: [i8, i16, i64]
    inputs:
      - 5x1x7x${dtype}=random
      - 5x4x7x${dtype}=random
    passes: [*to_affine, *coalesce, *try_to_copy, *parallelize, *lower_parallel]

  - name: without_coalescing
    passes:
      - *to_affine
      - &copy
        tool: mlir
        pipeline: *copies
        contains: [memref\.dealloc]
      - *parallelize
      - *lower_parallel

  - name: copies_before_coalescing
    description: In this order all three passes change the loops.
    passes: [*to_affine, *copy, *coalesce, *parallelize, *lower_parallel]

  - name: without_copies
    passes: [*to_affine, *coalesce, *parallelize, *lower_parallel]

  - name: tiled
    description: No size divides 13 or 21, so the last tiles are partial.
    matrix:
      size: [2, 5, 8]
    passes:
      - *to_affine
      - tool: mlir
        pipeline: func.func(affine-loop-tile{tile-size=${size}})
        contains: ["step ${size}", to min]
      - &lower
        tool: mlir
        pipeline: lower-affine
        contains: [scf\.for]
        absent: [affine\.]

  - name: tiled_then_parallel
    description: Gives affine.parallel the min bounds whose lowering crashed.
    passes:
      - *to_affine
      - &tile
        tool: mlir
        pipeline: func.func(affine-loop-tile{tile-size=4})
        contains: [step 4]
      - tool: mlir
        pipeline: func.func(affine-parallelize)
        contains: [affine\.parallel .* to \(min\(]
      - *lower_parallel

  - name: unrolled
    description: The innermost loop has three trips, so a factor of 2 leaves one over.
    matrix:
      factor: [2, 3]
    passes:
      - *to_affine
      - tool: mlir
        pipeline: func.func(affine-loop-unroll{unroll-factor=${factor}})
        contains: ['(?s)(arith\.xori.*){3}']
      - *lower

  - name: unrolled_and_jammed
    description: In place, since the pass only looks at a loop that opens its function.
    source: |
      !block = memref<13x21x3xi32>
      func.func @main(%mask: memref<13x21x1xi32>, %bits: !block) -> !block {
        affine.for %i = 0 to 13 {
          affine.for %j = 0 to 21 {
            affine.for %k = 0 to 3 {
              %m = affine.load %mask[%i, %j, 0] : memref<13x21x1xi32>
              %b = affine.load %bits[%i, %j, %k] : !block
              %flipped = arith.xori %m, %b : i32
              affine.store %flipped, %bits[%i, %j, %k] : !block
            }
          }
        }
        return %bits : !block
      }
    passes:
      - tool: mlir
        pipeline: func.func(affine-loop-unroll-jam{unroll-jam-factor=4})
        contains: [step 4, '(?s)(arith\.xori.*){5}']
      - *lower

  - name: fused
    description: The xor's loops are merged into those of the addition that reads it.
    source: &xor_then_add |
      !column = tensor<13x21x1xi32>
      !block = tensor<13x21x3xi32>
      func.func @main(%mask: !column, %bits: !block) -> !block {
        %flipped = tosa.bitwise_xor %mask, %bits : (!column, !block) -> !block
        %sum = tosa.add %flipped, %bits : (!block, !block) -> !block
        return %sum : !block
      }
    inputs: &small  # so that the sum cannot overflow
      - {shape: [13, 21, 1], dtype: i32, range: [-1000000, 1000000]}
      - {shape: [13, 21, 3], dtype: i32, range: [-1000000, 1000000]}
    passes:
      - *to_affine
      - &fuse
        tool: mlir
        pipeline: func.func(affine-loop-fusion)
        absent: ['(?s)(affine\.for.*){4}']
      - *lower
    reference: &sum
      source: |
        def main(mask, bits):
            return (mask ^ bits) + bits

  - name: fused_then_tiled
    source: *xor_then_add
    inputs: *small
    passes: [*to_affine, *fuse, *tile, *lower]
    reference: *sum

  - name: matmul_tiled
    description: A reduction, whose innermost loop must stay in order.
    source: &matmul |
      func.func @main(%a: tensor<9x14xi32>, %b: tensor<14x5xi32>) -> tensor<9x5xi32> {
        %zero = arith.constant 0 : i32
        %empty = tensor.empty() : tensor<9x5xi32>
        %zeros = linalg.fill ins(%zero : i32) outs(%empty : tensor<9x5xi32>) -> tensor<9x5xi32>
        %product = linalg.matmul ins(%a, %b : tensor<9x14xi32>, tensor<14x5xi32>)
                                 outs(%zeros : tensor<9x5xi32>) -> tensor<9x5xi32>
        return %product : tensor<9x5xi32>
      }
    inputs: &matrices
      - {shape: [9, 14], dtype: i32, range: [-9999, 9999]}
      - {shape: [14, 5], dtype: i32, range: [-9999, 9999]}
    passes: [*to_affine, *tile, *parallelize, *lower]
    reference: &product
      source: |
        def main(a, b):
            return a @ b

  - name: xor_through_iree
    targets: &iree [iree-cpu, iree-cuda, iree-vulkan]

  - name: xor_then_add_through_iree
    targets: *iree
    source: *xor_then_add
    inputs: *small
    reference: *sum

  - name: matmul_through_iree
    targets: *iree
    source: *matmul
    inputs: *matrices
    reference: *product

  - name: affine_for_over_tensors
    description: Counts from 1 in threes, for one trip or many.
    targets: *iree
    source: |
      !block = tensor<13x21x3xi32>
      func.func @main(%start: !block, %bits: !block) -> !block {
        %result = affine.for %i = 1 to ${end} step 3 iter_args(%state = %start) -> !block {
          %index = affine.apply affine_map<(i) -> (5 * i + i mod 4)>(%i)
          %offset = arith.index_cast %index : index to i32
          %empty = tensor.empty() : !block
          %offsets = linalg.fill ins(%offset : i32) outs(%empty : !block) -> !block
          %flipped = arith.xori %state, %bits : !block
          %next = arith.addi %flipped, %offsets : !block
          affine.yield %next : !block
        }
        return %result : !block
      }
    matrix:
      end: [2, 20]
    inputs:
      - {shape: [13, 21, 3], dtype: i32, range: [-1000000, 1000000]}
      - {shape: [13, 21, 3], dtype: i32, range: [-1000000, 1000000]}
    passes:
      - tool: iree-opt
        args: [--lower-affine]
        contains: [scf\.for]
        absent: [affine\.]
    reference:
      source: |
        def main(state, bits):
            for i in range(1, ${end}, 3):
                state = (state ^ bits) + 5 * i + i % 4
            return state
