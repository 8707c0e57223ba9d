description: Faults that `farm fuzz` found in the torch-mlir of IREE 3.14.0, and in the Inductor of torch 2.13.0
defaults:
  frontend: torch
  targets: [iree-cpu]
cases:
  - name: floor_division_of_bytes
    source: |
      import torch

      def main(x2):
          v2 = torch.floor_divide(x2, -3)
          return v2
    inputs:
      - 2xi8=2 -1

  - name: grouped_transposed_convolution
    source: |
      import torch
      import torch.nn.functional as F

      def main(x4, x5):
          v3 = F.conv_transpose1d(x4, x5, groups=2)
          return v3
    inputs:
      - 2x2x2xf32=-4 -2 1 1 -4 4 -3 -3
      - 2x1x2xf32=4 2 -2 0

  - name: scatter_of_minima
    source: |
      import torch

      def main(x2, x3, x4):
          v4 = torch.scatter_reduce(x2, -2, x4, x3, 'amin')
          return v4
    inputs:
      - 3x3xi32=4 -3 -2 -1 1 1 1 1 -4
      - 3x3xi32=-1 1 -3 -3 -2 -4 4 1 1
      - 3x3xi32=2 2 1 1 0 1 2 0 1

  - name: difference_of_one_element
    source: |
      import torch

      def main(v2):
          v3 = v2[:-1, :, :]
          v5 = torch.diff(v3)
          return v5
    inputs:
      - 2x2x1xf32=-3 0 -3 0

  - name: pad_that_crops
    source: |
      import torch
      import torch.nn.functional as F

      def main(v0):
          v1 = F.pad(v0, [-1, 2])
          return v1
    inputs:
      - 2x2x2xi32=-2 0 0 -2 -2 -3 -3 4

  - name: minimum_with_nan
    source: |
      import torch

      def main(x0, x1):
          v0 = torch.minimum(x0, x1)
          return v0
    inputs:
      - 2x5xf32=0 -3 3 -4 -3 0 2 4 -2 nan
      - 2x5xf32=nan nan 2.5 -1.5 0.5 -3 0 3 3.5 2

  - name: clamp_of_nan
    source: |
      import torch

      def main(x0):
          v0 = torch.clamp(x0, max=2)
          return v0
    inputs:
      - 2x2x2xf32=-inf -1.5 -3.5 3.5 -1 nan 4 -inf

  - name: any_of_bytes
    source: |
      import torch

      def main(v0):
          v1 = torch.any(v0, [0, 1])
          return v1
    inputs:
      - 2x2xui8=2 4 3 0

  - name: flatten_of_nothing
    source: |
      import torch

      def main(v2):
          v3 = torch.flatten(v2, 2)
          return v3
    inputs:
      - 0x2x1x2xi32=0

  - name: roll_by_more_than_the_length
    source: |
      import torch

      def main(v1):
          v2 = torch.roll(v1, -6, -1)
          return v2
    inputs:
      - 2xf32=1

  - name: concatenation_of_nothing
    source: |
      import torch

      def main(v0):
          v1 = torch.cat([v0, v0, v0], -3)
          return v1
    inputs:
      - 0x2x2xi32=0

  - name: index_add_to_nothing
    source: |
      import torch

      def main(x0, x1, x2):
          v0 = torch.index_add(x0, -2, x2, x1)
          return v0
    inputs:
      - 0x2x0xf32=0
      - 0x2x0xf32=0
      - 2xi64=1 0

  - name: any_of_bytes_is_boolean
    targets: [inductor-cpu]
    source: |
      import torch

      def main(v0):
          v1 = torch.any(v0, [0, 1])
          return v1
    inputs:
      - 2x2xui8=2 4 3 0

  - name: product_of_int32_is_int64
    targets: [inductor-cpu]
    source: |
      import torch

      def main(x1, v0):
          v1 = torch.permute(v0, [1, 0, 2])
          v2 = torch.matmul(v1, x1)
          return v2
    inputs:
      - 2xi32=-3 0
      - 2x2x2xi32=0 4 -1 -1 4 4 4 -4

known:
  - case: floor_division_of_bytes
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: crash
    stage: compile
    match: dstOriginalDtype has to be passed
    reason: it reports an error, and then crashes
  - case: grouped_transposed_convolution
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: expected reassociation map
    reason: it is lowered to a reshape that does not verify
  - case: scatter_of_minima
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: crash
    stage: compile
    match: SIGSEGV
    reason: it crashes as it builds the indices
  - case: difference_of_one_element
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: is out-of-bounds
    reason: an empty slice at the end does not verify
  - case: pad_that_crops
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: padding must be non-negative
    reason: a negative pad is lowered to one that does not verify
  - case: minimum_with_nan
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong value$'
    within: {elements: 2, max_abs: 0.0, nonfinite: 1}
    reason: a NaN on the left is dropped
  - case: clamp_of_nan
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong value$'
    within: {elements: 2, max_abs: 0.0, nonfinite: 1}
    reason: NaN becomes the bound
  - case: any_of_bytes
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: requires the same type for all operands
    reason: it is lowered to an operation whose types do not agree
  - case: flatten_of_nothing
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: crash
    stage: compile
    match: SIGFPE
    reason: it divides by the size of an empty tensor
  - case: roll_by_more_than_the_length
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: have same type
    reason: the result is given the wrong shape
  - case: concatenation_of_nothing
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: requires at least one input
    reason: every empty operand is dropped
  - case: index_add_to_nothing
    target: iree-cpu
    versions: {iree-base-compiler: '>=3.14'}
    status: error
    stage: compile
    match: exceeds original value
    reason: it is lowered to a scatter that does not verify
  - case: any_of_bytes_is_boolean
    target: inductor-cpu
    versions: {torch: '>=2.13'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong dtype$'
    within:
      gave:
        output 0: i1
    reason: it gives booleans where eager torch gives bytes
  - case: product_of_int32_is_int64
    target: inductor-cpu
    versions: {torch: '>=2.13'}
    status: mismatch
    stage: compare
    match: '^output 0: wrong dtype$'
    within:
      gave:
        output 0: 2x2xi64
    reason: a product of int32 comes out as int64
