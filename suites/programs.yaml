description: >
  Programs with state, modes, shards, weights and checks of their own. Each is of a kind in which a
  public report found a fault.
cases:
  - name: running_total_in_a_buffer
    link: https://github.com/iree-org/iree-turbine/issues/85
    frontend: torch
    targets: [iree-cpu, linalg-cpu]
    source: |
      import torch
      class main(torch.nn.Module):
          def __init__(self):
              super().__init__()
              self.register_buffer("total", torch.full((3,), 100001.0))
          def forward(self, x, countdown):
              self.total += x
              countdown.sub_(1)
              return x * self.total
    inputs: [3xf32=random, 2xi32=70000 0]

  - name: batch_norm_in_training
    link: https://github.com/llvm/torch-mlir/issues/2527
    frontend: torch
    targets: [iree-cpu]
    options: {training: true}
    source: |
      import torch
      main = torch.nn.BatchNorm1d(3)
      for state in (main.weight, main.bias, main.running_mean, main.running_var):
          torch.nn.init.uniform_(state, 0.5, 2)  # the initial ones and zeros would hide a fault
    inputs: [5x3xf32=random]

  - name: donated_argument
    frontend: jax
    targets: [xla-cpu]
    source: |
      import jax
      main = jax.jit(lambda state, step: state[::-1] - step, donate_argnums=0)
    inputs: [64xf32=random, 64xf32=random]

  - name: jax_in_32_bits
    frontend: jax
    targets: [xla-cpu, iree-cpu]
    options: {x64: false}
    source: |
      import jax.numpy as jnp
      def main(x):
          return x.sum() + jnp.arange(2)
    inputs: [2xi32=70000 5]
    reference: {outputs: [2xi32=70005 70006]}

  - name: product_over_four_devices
    link: https://github.com/jax-ml/jax/issues/39301
    frontend: jax
    options: {devices: 4}
    source: |
      import jax
      import numpy as np
      from jax.sharding import Mesh, NamedSharding, PartitionSpec
      def main(a, b):
          mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("rows", "inner"))
          a = jax.lax.with_sharding_constraint(a, NamedSharding(mesh, PartitionSpec("rows", "inner")))
          return a @ b, a.sum()
    inputs: [4x6xf32=random, 6x3xf32=random]
    reference:
      source: |
        def main(a, b):
            return a @ b, a.sum()

  - name: its_own_checks
    link: https://github.com/iree-org/iree/issues/12556
    frontend: mlir
    targets: [iree-cpu, iree-cuda]
    source: |
      func.func @main() {
        %x = util.unfoldable_constant dense<[1.0, 7.0]> : tensor<2xf32>
        %y = util.unfoldable_constant dense<[3.0, 2.0]> : tensor<2xf32>
        %ratio = arith.divf %x, %y : tensor<2xf32>
        check.expect_almost_eq_const(%ratio, dense<[0.33333, 3.5]> : tensor<2xf32>) : tensor<2xf32>
        return
      }
    reference: checks

  - name: updated_in_place
    frontend: mlir
    targets: [mlir-cpu]
    source: &in_place |
      func.func @main(%levels: memref<5xi32>, %copy: memref<2xi32>, %drop: i32) {
        affine.for %i = 0 to 5 {
          %level = affine.load %levels[%i] : memref<5xi32>
          %lower = arith.subi %level, %drop : i32
          affine.store %lower, %levels[%i] : memref<5xi32>
        }
        affine.for %i = 0 to 2 {
          %level = affine.load %levels[%i] : memref<5xi32>
          affine.store %level, %copy[%i] : memref<2xi32>
        }
        return
      }
    inputs: &levels [5xi32=90000 8 7 6 5, 2xi32=-1, i32=3]
    reference: &lowered {outputs: [5xi32=89997 5 4 3 2, 2xi32=89997 5]}

  - name: updated_in_place_then_fused
    link: https://github.com/llvm/llvm-project/issues/210490
    frontend: mlir
    targets: [mlir-cpu]
    source: *in_place
    inputs: *levels
    passes:
      - {tool: mlir, pipeline: func.func(affine-loop-fusion)}
    reference: *lowered

  - name: keywords_and_nested_outputs
    frontend: torch
    targets: [iree-cpu, iree-cuda]
    source: |
      import torch
      def main(batch, temperature, mask=None):
          scores = (batch["queries"] @ batch["keys"][0].T / temperature).masked_fill(~mask, -9.0)
          return {"best": scores.argmax(-1), "scores": (scores, scores.softmax(-1))}
      def example():
          batch = {"queries": torch.randn(3, 4), "keys": [torch.rand(5, 4)]}
          batch["queries"][0] += 20  # so that a softmax that adds the largest score overflows
          return {"batch": batch, "temperature": 0.7, "mask": torch.rand(3, 5) > 0.3}
    inputs: {from: example}

  - name: a_global_across_calls
    link: https://github.com/iree-org/iree/issues/7988
    frontend: mlir
    targets: [iree-cpu, iree-cuda]
    source: |
      util.global private mutable @highest = dense<-5> : tensor<2xi32>
      func.func @offer(%x: tensor<2xi32>) -> tensor<2xi32> {
        %before = util.global.load @highest : tensor<2xi32>
        %after = arith.maxsi %before, %x : tensor<2xi32>
        util.global.store %after, @highest : tensor<2xi32>
        return %before : tensor<2xi32>
      }
    entry: offer
    calls:
      - {inputs: [2xi32=70000 -9], reference: {outputs: [2xi32=-5]}}
      - {inputs: [2xi32=3 4], reference: {outputs: [2xi32=70000 -5]}}
      - {inputs: [2xi32=0 0], reference: {outputs: [2xi32=70000 4]}}

  - name: weights_in_a_file
    link: https://github.com/iree-org/iree/issues/16338
    frontend: mlir
    targets: [iree-cpu, iree-cuda]
    source: |
      util.global private @gain = #flow.parameter.named<"amplifier"::"gain"> : tensor<3xf32>
      func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
        %gain = util.global.load @gain : tensor<3xf32>
        %y = arith.mulf %x, %gain : tensor<3xf32>
        return %y : tensor<3xf32>
      }
    parameters: {amplifier: data/gain.safetensors}
    inputs: [3xf32=1.001 3 -2]
    reference: {outputs: [3xf32=2.002 -1.5 -14]}

  - name: bytecode
    description: The function subtracts its second argument from its first.
    frontend: mlir
    targets: [iree-cpu]
    file: data/difference.mlirbc
    inputs: [2xi32=70000 1, 2xi32=3 4]
    reference: {outputs: [2xi32=69997 -3]}

  - name: softmax_in_another_opset
    description: From opset 13 on, Softmax takes one axis alone, so converting must keep the meaning.
    frontend: onnx
    targets: [iree-cpu]
    file: data/softmax-opset-11.onnx
    options: {opset: 17}
    inputs: [2x3x2xf32=random]
    reference:
      source: |
        import numpy as np
        def main(x):
            return np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)

  - name: small_types
    link: https://github.com/iree-org/iree/issues/24625
    frontend: stablehlo
    targets: [xla-cpu, iree-cpu]
    matrix: {dtype: [f8E4M3FN, f8E5M2, f8E4M3FNUZ, f8E5M2FNUZ, i4]}
    source: |
      func.func @main(%x: tensor<4x${dtype}>, %y: tensor<4xf32>) -> tensor<4x${dtype}> {
        %wide = stablehlo.convert %x : (tensor<4x${dtype}>) -> tensor<4xf32>
        %less = stablehlo.subtract %wide, %y : tensor<4xf32>
        %narrow = stablehlo.convert %less : (tensor<4xf32>) -> tensor<4x${dtype}>
        return %narrow : tensor<4x${dtype}>
      }
    inputs: ["4x${dtype}=7 -4 0 2", 4xf32=1 2 -3 3]
    reference: {outputs: ["4x${dtype}=6 -6 3 -1"]}

  - name: outer_sum_within_its_memory
    description: The 4 GiB of differences must never be held all at once.
    link: https://github.com/openxla/xla/issues/35719
    frontend: jax
    targets: [iree-cpu]
    memory: 2GiB
    source: |
      def main(x):
          return abs(x[:, None] - x).max(1)
    inputs: [32768xf32=random]
    reference:
      source: |
        import numpy as np
        def main(x):
            return np.maximum(x - x.min(), x.max() - x)
known:
  - case: updated_in_place_then_fused
    versions: {torch-mlir: ">=20261001"}
    status: mismatch
    stage: compare
    match: "^output 1: wrong value$"
    within: {elements: 2, max_abs: 3}
    reason: fusion repeats the update in the second loop, on values that the first has changed
