description: >
  Faults of IREE 3.14.0 and of the XLA in jax 0.10.2 that the software CUDA device shows, each
  confirmed in the PTX. Every stray access falls just outside its buffer, where a card is unlikely
  to notice it or be harmed by it.
defaults:
  targets: [iree-cuda]
cases:
  - name: top_three_of_each_row
    frontend: jax
    source: |
      import jax
      def main(scores):
          return jax.lax.top_k(scores, 3)
    inputs:
      - {shape: [4, 16], dtype: i32, start: 0}
    reference:
      outputs:
        - 4x3xi32=15 14 13 31 30 29 47 46 45 63 62 61
        - 4x3xi32=15 14 13 15 14 13 15 14 13 15 14 13

  - name: double_an_empty_vector
    frontend: mlir
    source: |
      func.func @main(%v: tensor<?xi32>) -> tensor<?xi32> {
        %twice = arith.addi %v, %v : tensor<?xi32>
        return %twice : tensor<?xi32>
      }
    inputs:
      - {shape: [0], dtype: i32}
    reference:
      source: |
        def main(v):
            return v + v

  - name: scatter_drops_an_index
    frontend: jax
    source: |
      def main(table, at, new):
          return table.at[at].set(new, mode="drop")
    inputs:
      - {shape: [16], dtype: i32, start: 0}
      - 2xi32=1 16
      - 2xi32=-1 -2
    reference: {outputs: [16xi32=0 -1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]}

  - name: gather_clips_an_index
    frontend: jax
    source: |
      def main(table, at):
          return table.at[at].get(mode="clip")
    inputs:
      - {shape: [16], dtype: i32, start: 100}
      - 2xi32=1 16
    reference: {outputs: [2xi32=101 115]}

  - name: sample_below_the_image
    frontend: mlir
    source: |
      !image = !torch.vtensor<[1,1,4,4],f32>
      !grid = !torch.vtensor<[1,1,2,2],f32>
      !samples = !torch.vtensor<[1,1,1,2],f32>
      func.func @main(%image: !image, %grid: !grid) -> !samples {
        %bilinear = torch.constant.int 0
        %zeros = torch.constant.int 0
        %align = torch.constant.bool true
        %samples = torch.aten.grid_sampler %image, %grid, %bilinear, %zeros, %align
            : !image, !grid, !torch.int, !torch.int, !torch.bool -> !samples
        return %samples : !samples
      }
    inputs:
      - {shape: [1, 1, 4, 4], dtype: f32, start: 1}
      - 1x1x2x2xf32=-1 -1 -1 2
    reference: {outputs: [1x1x1x2xf32=1 0]}

  - name: crop_by_a_negative_pad
    frontend: mlir
    source: |
      !row = !torch.vtensor<[17],si32>
      !pads = !torch.vtensor<[2],si64>
      !fill = !torch.vtensor<[],si32>
      !cropped = !torch.vtensor<[16],si32>
      func.func @main(%row: !row, %pads: !pads, %fill: !fill) -> !cropped
          attributes {torch.onnx_meta.opset_version = 21 : si64} {
        %cropped = torch.operator "onnx.Pad"(%row, %pads, %fill) : (!row, !pads, !fill) -> !cropped
        return %cropped : !cropped
      }
    inputs:
      - {shape: [17], dtype: i32, start: 1}
      - 2xi64=0 -1
      - i32=-7
    reference: {outputs: [16xi32=1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16]}

  - name: variance_in_f64
    description: torch-mlir sums in f64 for a layer norm, so every transformer meets this.
    frontend: torch
    targets: [iree-cpu, iree-cuda]
    source: |
      def main(x):
          return x.var(-1)
    inputs: [32x384xf32=random]

  - name: spectrum_of_four_samples
    frontend: stablehlo
    source: |
      func.func @main(%samples: tensor<4xf32>) -> tensor<3xf32> {
        %spectrum = stablehlo.fft %samples, type = RFFT, length = [4]
            : (tensor<4xf32>) -> tensor<3xcomplex<f32>>
        %real = stablehlo.real %spectrum : (tensor<3xcomplex<f32>>) -> tensor<3xf32>
        return %real : tensor<3xf32>
      }
    inputs: [4xf32=1 2 4 8]

  - name: product_of_bytes
    frontend: jax
    targets: [xla-cuda]
    source: |
      import jax.numpy as jnp
      def main(a, b):
          return jnp.dot(a, b, preferred_element_type="int32")
    inputs: [16x16xi8=1, 16x16xi8=3]
    reference: {outputs: [16x16xi32=48]}

  - name: add_to_three_columns
    frontend: jax
    targets: [xla-cuda]
    source: |
      def main(table, at, new):
          return table.at[:, at].add(new)
    inputs: [3x4xi32=0, 3xi32=0 1 3, 3x3xi32=5]
    reference: {outputs: [3x4xi32=5 5 0 5 5 5 0 5 5 5 0 5]}

  - name: convolve_two_batch_groups
    frontend: jax
    targets: [xla-cuda]
    source: |
      from jax import lax
      def main(rows, weights):
          return lax.conv_general_dilated(rows, weights, [1], "VALID", batch_group_count=2)
    inputs: [4x1x1xf32=1 2 4 8, 2x1x1xf32=1]
    reference: {outputs: [2x2x1xf32=1 4 2 8]}

  - name: convolve_with_a_wider_window
    frontend: jax
    targets: [xla-cuda]
    source: |
      from jax import lax
      def main(image, weights):
          return lax.conv_general_dilated(image, weights, [2, 2], [(3, 3), (3, 3)])
    inputs: [1x1x2x2xf32=1 0 0 0, {shape: [1, 1, 7, 7], dtype: f32, start: 0}]
    reference: {outputs: [1x1x1x1xf32=24]}

  - name: convolve_one_sample
    frontend: jax
    targets: [xla-cuda]
    source: |
      from jax import lax
      def main(row, weights):
          return lax.conv_general_dilated(row, weights, [1], [(1, 2)])
    inputs: [1x1x1xf32=1, 1x1x4xf32=1 2 4 8]
    reference: {outputs: [1x1x1xf32=2]}

# A card checks no bounds and has its own order of threads, so its entries are not strict.
known:
  - case: variance_in_f64
    target: iree-cuda
    versions: {iree-base-compiler: ">=3.14"}
    status: error
    stage: compile
    match: failed to distribute
    reason: IREE cannot spread a reduction of f64 over a warp
  - &race
    case: top_three_of_each_row
    target: iree-cuda-sim
    versions: {iree-base-compiler: ">=3.14"}
    status: crash
    stage: execute
    match: ^race between lanes in global memory in kernel topk$
    reason: all 64 threads merge every row into the same output, with no barrier between them
  - &on_a_card
    <<: *race
    target: iree-cuda
    status: mismatch
    stage: compare
    match: "^output 0: wrong value"
    strict: false

  - <<: *race
    case: spectrum_of_four_samples
    match: ^race between lanes in global memory in kernel fft$
    reason: &butterflies all 32 threads do the same butterflies in place
  - {<<: *on_a_card, case: spectrum_of_four_samples, reason: *butterflies}

  - &empty_grid
    case: double_an_empty_vector
    target: iree-cuda-sim
    versions: {iree-base-compiler: ">=3.14"}
    status: error
    stage: execute
    match: ^CUDA_ERROR_INVALID_VALUE$
    reason: the kernel is launched with a grid of 0x1x1, which the driver refuses
  - {<<: *empty_grid, target: iree-cuda, strict: false}

  - &stray
    case: scatter_drops_an_index
    target: iree-cuda-sim
    versions: {iree-base-compiler: ">=3.14"}
    status: crash
    stage: execute
    match: ILLEGAL_ADDRESS.* wrote 4 bytes at offset 64 of a 64-byte buffer
    reason: StableHLO drops an update that is out of range, and the kernel stores it unchecked
  - <<: *stray
    case: crop_by_a_negative_pad
    reason: the kernel copies all 17 elements into an output of 16

  - <<: *stray
    case: gather_clips_an_index
    match: &read ILLEGAL_ADDRESS.* read 4 bytes at offset 64 of a 64-byte buffer
    reason: &unclamped StableHLO clamps an index that is out of range, and the kernel does not
  - {<<: *on_a_card, case: gather_clips_an_index, reason: *unclamped}

  - <<: *stray
    case: sample_below_the_image
    match: *read
    reason: &unmasked the first corner's row is checked against 0, and not against the height
  - {<<: *on_a_card, case: sample_below_the_image, reason: *unmasked}

  - &doubled
    case: product_of_bytes
    target: xla-cuda-sim
    versions: {jaxlib: ">=0.10.2"}
    status: mismatch
    stage: compare
    match: "^output 0: wrong value"
    within: {elements: 256, max_abs: 48}
    reason: a tile that is 16 deep is given twice to an mma that is 32 deep, so each sum is doubled
  - {<<: *doubled, target: xla-cuda, strict: false}  # a card's autotuner may choose another tile

  - case: add_to_three_columns
    target: xla-cuda-sim
    versions: {jaxlib: ">=0.10.2"}
    status: crash
    stage: execute
    match: input_scatter_fusion read 4 bytes at offset 12 of a 12-byte buffer
    reason: a spare thread loads its index before it checks that it has an update to make

  # A card gives these convolutions to cuDNN, and not to the emitter that has the faults.
  - <<: *doubled
    case: convolve_two_batch_groups
    within: {elements: 4, max_abs: 8}
    reason: every batch group is summed into each output, and not only its own
  - <<: *doubled
    case: convolve_with_a_wider_window
    within: {elements: 1, max_abs: 8}
    reason: the simplifier swaps the operands and reverses the window, and the emitter does not
  - case: convolve_one_sample
    target: xla-cuda-sim
    versions: {jaxlib: ">=0.10.2"}
    status: crash
    stage: compile
    match: ^SIGSEGV in xla$
    reason: XLA dies while it compiles a convolution of one sample with a wider window
