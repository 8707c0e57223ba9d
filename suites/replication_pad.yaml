description: >
  Padding that repeats the edge. torch-mlir's lowering of replication_pad2d once took the batch
  and channel sizes to be 1, and built a tensor.concat of slices that did not fit together.
defaults:
  frontend: torch
  link: https://github.com/llvm/torch-mlir/issues/3537
  tags: [padding]
  # `pads` is in torch's order: before and after the last dimension, then the one before it.
  source: |
    import torch
    def main(x):
        return torch.nn.functional.pad(x, [int(n) for n in "${pads}".split("-")], mode="replicate")
  reference:
    source: |
      import numpy as np
      def main(x):
          pairs = np.array("${pads}".split("-"), int).reshape(-1, 2)[::-1].tolist()
          return np.pad(x, [(0, 0)] * (x.ndim - len(pairs)) + pairs, mode="edge")
  tolerance: {rtol: 0, atol: 0}  # padding only copies
cases:
  - name: torch_dialect_2d
    description: The reported trigger, a 2x3x4x5 input with a different pad on each side.
    tags: [proof]
    frontend: mlir
    targets: &with_vulkan [iree-cpu, iree-cuda, iree-vulkan]
    source: &pad2d |
      !image = !torch.vtensor<[2,3,4,5],f32>
      !padded = !torch.vtensor<[2,3,10,9],f32>
      func.func @main(%x: !image) -> !padded {
        %left = torch.constant.int 1
        %right = torch.constant.int 3
        %top = torch.constant.int 2
        %bottom = torch.constant.int 4
        %pads = torch.prim.ListConstruct %left, %right, %top, %bottom
            : (!torch.int, !torch.int, !torch.int, !torch.int) -> !torch.list<int>
        %y = torch.aten.replication_pad2d %x, %pads : !image, !torch.list<int> -> !padded
        return %y : !padded
      }
    inputs: &images
      - {shape: [2, 3, 4, 5], dtype: f32, start: 1}
    reference: &padded
      source: |
        import numpy as np
        def main(x):
            return np.pad(x, [(0, 0), (0, 0), (2, 4), (1, 3)], mode="edge")

  - name: torch_to_linalg
    description: The trigger through torch-mlir's own build of the pass that crashed, and then run.
    frontend: mlir
    source: *pad2d
    inputs: *images
    passes:
      - tool: mlir
        pipeline: func.func(convert-torch-to-linalg),torch-backend-to-linalg-on-tensors-backend-pipeline
        absent: ['!torch\.']
    reference: *padded

  - name: torch_dialect_2d_sizes
    description: Batch and channel in turn above 1.
    frontend: mlir
    source: |
      !image = !torch.vtensor<[${batch},${channels},4,5],f32>
      !padded = !torch.vtensor<[${batch},${channels},7,7],f32>
      func.func @main(%x: !image) -> !padded {
        %none = torch.constant.int 0
        %one = torch.constant.int 1
        %two = torch.constant.int 2
        %pads = torch.prim.ListConstruct %none, %two, %two, %one
            : (!torch.int, !torch.int, !torch.int, !torch.int) -> !torch.list<int>
        %y = torch.aten.replication_pad2d %x, %pads : !image, !torch.list<int> -> !padded
        return %y : !padded
      }
    matrix:
      batch: [1, 2]
      channels: [1, 3]
    inputs:
      - {shape: ["${batch}", "${channels}", 4, 5], dtype: f32, start: 1}
    reference:
      source: |
        import numpy as np
        def main(x):
            return np.pad(x, [(0, 0), (0, 0), (2, 1), (0, 2)], mode="edge")

  - name: torch_dialect_2d_dynamic
    frontend: mlir
    source: |
      !image = !torch.vtensor<[?,?,?,?],f32>
      func.func @main(%x: !image) -> !image {
        %left = torch.constant.int 1
        %right = torch.constant.int 3
        %top = torch.constant.int 2
        %bottom = torch.constant.int 4
        %pads = torch.prim.ListConstruct %left, %right, %top, %bottom
            : (!torch.int, !torch.int, !torch.int, !torch.int) -> !torch.list<int>
        %y = torch.aten.replication_pad2d %x, %pads : !image, !torch.list<int> -> !image
        return %y : !image
      }
    inputs: *images
    reference: *padded

  - name: torch_dialect_1d
    frontend: mlir
    source: |
      !signal = !torch.vtensor<[2,3,5],f32>
      !padded = !torch.vtensor<[2,3,9],f32>
      func.func @main(%x: !signal) -> !padded {
        %left = torch.constant.int 3
        %right = torch.constant.int 1
        %pads = torch.prim.ListConstruct %left, %right : (!torch.int, !torch.int) -> !torch.list<int>
        %y = torch.aten.replication_pad1d %x, %pads : !signal, !torch.list<int> -> !padded
        return %y : !padded
      }
    inputs:
      - {shape: [2, 3, 5], dtype: f32, start: 1}
    reference:
      source: |
        import numpy as np
        def main(x):
            return np.pad(x, [(0, 0), (0, 0), (3, 1)], mode="edge")

  - name: torch_dialect_3d
    frontend: mlir
    source: |
      !volume = !torch.vtensor<[2,3,2,4,5],f32>
      !padded = !torch.vtensor<[2,3,5,6,8],f32>
      func.func @main(%x: !volume) -> !padded {
        %none = torch.constant.int 0
        %one = torch.constant.int 1
        %two = torch.constant.int 2
        %pads = torch.prim.ListConstruct %one, %two, %two, %none, %two, %one
            : (!torch.int, !torch.int, !torch.int, !torch.int, !torch.int, !torch.int) -> !torch.list<int>
        %y = torch.aten.replication_pad3d %x, %pads : !volume, !torch.list<int> -> !padded
        return %y : !padded
      }
    inputs: &volumes
      - {shape: [2, 3, 2, 4, 5], dtype: f32, start: 1}
    reference:
      source: |
        import numpy as np
        def main(x):
            return np.pad(x, [(0, 0), (0, 0), (2, 1), (2, 0), (1, 2)], mode="edge")

  - name: pad_1d
    description: Uneven, one-sided, and wider than the input.
    matrix:
      pads: [3-1, 0-2, 7-6]
    inputs:
      - {shape: [2, 3, 5], dtype: f32, start: 1}

  - name: pad_2d
    targets: *with_vulkan
    matrix:
      pads: [1-3-2-4, 0-2-1-0, 0-0-0-0]
    inputs: *images

  - name: pad_3d
    matrix:
      pads: [1-2-2-0-2-1, 0-0-0-0-0-3]
    inputs: *volumes

  - name: unbatched_single_row
    description: The top edge is also the bottom edge.
    matrix:
      pads: [1-3-2-4]
    inputs:
      - {shape: [3, 1, 5], dtype: f32, start: 1}

  - name: other_dtypes
    matrix:
      dtype: [f16, f64, i64]
      pads: [1-3-2-4]
    inputs:
      - {shape: [2, 3, 4, 5], dtype: "${dtype}"}

  - name: dynamic_batch_and_channels
    matrix:
      pads: [1-3-2-4]
    inputs:
      - {shape: [2, 3, 4, 5], dtype: f32, start: 1, dynamic: [0, 1]}

  - name: dynamic_height_and_width
    matrix:
      pads: [1-3-2-4]
    inputs:
      - {shape: [2, 3, 4, 5], dtype: f32, start: 1, dynamic: [2, 3]}
known:
  - case: torch_dialect_2d
    versions: {iree-base-compiler: ">=3.0,<3.7"}
    status: error
    stage: compile
    match: tensor\.concat.*size
    reason: the lowering concatenates slices whose batch and channel sizes it took to be 1
