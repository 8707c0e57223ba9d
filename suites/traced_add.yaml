description: >
  A vector incremented a run-time number of times. Enzyme's while_op_induction_replacement, which
  turns such a loop into a formula, once aborted on integer vectors: it combined the scalar trip
  count with the vector step and broadcast neither.
defaults:
  frontend: jax
  link: https://github.com/EnzymeAD/Reactant.jl/issues/1900
  tags: [control-flow]
  reference:
    source: |
      def main(x, count):
          return x + max(int(count), 0)
cases:
  - name: from_jax
    source: &python |
      import jax
      def main(x, count):
          return jax.lax.fori_loop(0, count, lambda _, x: x + 1, x)
    matrix:
      count: [0, 1, 100, -3]
    inputs: &wide  # the values cross 2**32, where a narrowed i64 would wrap
      - {shape: [10], dtype: i64, start: 4294967290}
      - i64=${count}

  - name: narrow_dtypes
    targets: [xla-cpu, xla-cuda, iree-cpu, iree-cuda, iree-vulkan]
    source: *python
    matrix:
      dtype: [i32, f32]
      count: [-3, 37]
    inputs:
      - 10x${dtype}=-4 -3 -2 -1 0 1 2 3 4 100001
      - i32=${count}

  - name: many_trips
    description: More than a 16-bit counter could reach.
    targets: [xla-cpu]
    source: *python
    matrix:
      dtype: [i32, f32]
    inputs:
      - {shape: [10], dtype: "${dtype}", start: -4}
      - i32=70000

  - name: float_stops_growing
    description: From 2**24, adding 1 leaves an f32 as it was. A formula would give another answer.
    source: *python
    inputs: [4xf32=0.5 16777214 16777216 -inf, i64=8]
    tolerance: {rtol: 0, atol: 0}
    reference: {outputs: [4xf32=8.5 16777216 16777216 -inf]}

  - name: from_stablehlo
    description: The condition works out the length of the range 1..count again on every trip.
    frontend: stablehlo
    source: &stablehlo |
      func.func @main(%x: tensor<10xi64>, %count: tensor<i64>) -> tensor<10xi64> {
        %zero = stablehlo.constant dense<0> : tensor<i64>
        %one = stablehlo.constant dense<1> : tensor<i64>
        %ones = stablehlo.constant dense<1> : tensor<10xi64>
        %trips, %sum = stablehlo.while(%trip = %zero, %total = %x) : tensor<i64>, tensor<10xi64>
        cond {
          %span = stablehlo.subtract %count, %one : tensor<i64>
          %length = stablehlo.add %span, %one : tensor<i64>
          %more = stablehlo.compare LT, %trip, %length : (tensor<i64>, tensor<i64>) -> tensor<i1>
          stablehlo.return %more : tensor<i1>
        } do {
          %next = stablehlo.add %trip, %one : tensor<i64>
          %grown = stablehlo.add %total, %ones : tensor<10xi64>
          stablehlo.return %next, %grown : tensor<i64>, tensor<10xi64>
        }
        return %sum : tensor<10xi64>
      }
    matrix:
      count: [0, 1, 100, -3]
    inputs: *wide

  - name: induction_replaced
    description: The reported trigger is count=1. The rewritten program is then run.
    tags: [enzyme]
    frontend: stablehlo
    source: *stablehlo
    matrix:
      count: [0, 1, 100, -3]
    inputs: *wide
    passes:
      - tool: enzyme
        pipeline: &induction >-
          enzyme-hlo-generate-td{patterns=elementwise_licm(0);while_op_induction_replacement},
          transform-interpreter,enzyme-hlo-remove-transform
        contains: [stablehlo\.multiply]
        absent: [stablehlo\.while]

  - name: induction_with_a_stride
    description: The step is not the same in every element, and the counter goes up in twos.
    tags: [enzyme]
    frontend: stablehlo
    source: &strided |
      !values = tensor<4x${dtype}>
      func.func @main(%x: !values, %limit: tensor<i64>) -> !values {
        %zero = stablehlo.constant dense<0> : tensor<i64>
        %two = stablehlo.constant dense<2> : tensor<i64>
        %steps = stablehlo.constant dense<[${step}, -${step}, ${step}, ${step}]> : !values
        %end, %sum = stablehlo.while(%at = %zero, %total = %x) : tensor<i64>, !values
        cond {
          %more = stablehlo.compare LT, %at, %limit : (tensor<i64>, tensor<i64>) -> tensor<i1>
          stablehlo.return %more : tensor<i1>
        } do {
          %next = stablehlo.add %at, %two : tensor<i64>
          %grown = stablehlo.add %total, %steps : !values
          stablehlo.return %next, %grown : tensor<i64>, !values
        }
        return %sum : !values
      }
    matrix:
      dtype: [i64]
      step: [3]
      limit: [0, 8, 9]
    inputs:
      - 4xi64=10 20 30 40
      - i64=${limit}
    passes:
      - tool: enzyme
        pipeline: *induction
        contains: [stablehlo\.multiply]
        absent: [stablehlo\.while]
    reference: &stepped
      source: |
        import numpy as np
        def main(x, limit):
            for _ in range(0, limit, 2):
                x = x + np.array([1, -1, 1, 1], x.dtype) * ${step}
            return x

  - name: induction_in_floats
    description: The same loop in f32. A formula would carry the sum past 2**24, where it stops.
    tags: [enzyme]
    frontend: stablehlo
    source: *strided
    matrix:
      dtype: [f32]
      step: [1.0]
    inputs: [4xf32=0.5 3 16777214 -inf, i64=16]
    passes:
      - tool: enzyme
        pipeline: *induction
        contains: [stablehlo\.while]
    tolerance: {rtol: 0, atol: 0}
    reference: *stepped

  - name: enzyme_full_pipeline
    tags: [enzyme]
    requires: [enzyme-ad]
    targets: [xla-cpu]
    source: |
      import jax
      from enzyme_ad.jax import enzyme_jax_ir
      @enzyme_jax_ir()
      def main(x, count):
          return jax.lax.fori_loop(0, count, lambda _, x: x + 1, x)
    inputs: [10xi64=1, i64=1]
known:
  - case: induction_replaced
    params: {count: -3}
    versions: {enzyme-ad: ">=0.0.16"}
    status: mismatch
    stage: compare
    match: "output 0: wrong value"
    within: {elements: 10, max_abs: 3}
    reason: the formula does not clamp the trip count at 0, so a loop that never runs gives x - 3
  - case: induction_with_a_stride
    params: {limit: 9}
    versions: {enzyme-ad: ">=0.0.16"}
    status: mismatch
    stage: compare
    match: "output 0: wrong value"
    within: {elements: 4, max_abs: 2}
    reason: the formula does not round the trip count up, so five trips of 3 add 9 * 3 / 2 = 13
  - case: enzyme_full_pipeline
    versions: {enzyme-ad: ">=0.0.16"}
    status: crash
    stage: import
    match: SIGSEGV in .*_enzyme_primal_lowering
    reason: enzyme_jax_ir dies of SIGSEGV as it lowers the loop, which plain jax.jit runs
