description: >
  Loops on a flag that starts as a constant false and is recomputed in the body. DAPHNE's type
  inference once aborted on one; a compiler that folds the first value never leaves the loop.
defaults:
  frontend: jax
  link: https://github.com/daphne-project/daphne/issues/900
  tags: [control-flow]
  targets: [xla-cpu, xla-cuda, iree-cpu, iree-cuda, iree-vulkan]
  timeout: 60
cases:
  - name: flag_equals_false
    description: >
      The reported form of the test. A limit of 0 stops the loop after its first trip, and 125
      meets that of 1000 exactly.
    source: &doubling |
      import jax
      import jax.numpy as jnp
      def main(x, limit):
          def double(state):
              _, trips, x = state
              return (2 * x).max() > limit, trips + 1, 2 * x
          start = jnp.bool_(False), jnp.int32(0), x
          return jax.lax.while_loop(lambda state: state[0] == False, double, start)
    matrix:
      dtype: [i32, f32]
      limit: [0, 1000]
    inputs:
      - 4x${dtype}=1 -70001 125 0
      - ${dtype}=${limit}
    reference: &doubled
      source: |
        import numpy as np
        def main(x, limit):
            done, trips = False, 0
            while not done:
                x, trips = 2 * x, trips + 1
                done = x.max() > limit
            return done, np.int32(trips), x

  - name: flag_just_past_the_limit
    description: By less than an f16 could tell.
    targets: [xla-cpu, iree-cpu]
    source: *doubling
    inputs: [4xf32=1 -7 125.01 0, f32=1000]
    reference: *doubled

  - name: flag_from_the_caller
    description: A flag that is already true means no trips. 2430 comes down to exactly 30.
    targets: &no_vulkan [xla-cpu, xla-cuda, iree-cpu, iree-cuda]
    source: |
      import jax
      def main(done, x):
          shrink = lambda state: ((state[1] < 30).all(), state[1] // 3)
          return jax.lax.while_loop(lambda state: ~state[0], shrink, (done, x))[1]
    matrix:
      done: [0, 1]
    inputs:
      - i1=${done}
      - 3xi32=2430 -70000001 5
    reference:
      source: |
        def main(done, x):
            while not done:
                done, x = (x < 30).all(), x // 3
            return x

  - name: flag_set_in_a_branch
    description: One branch yields a constant true, and the other hands the flag on.
    targets: *no_vulkan
    source: &branching |
      import jax
      import jax.numpy as jnp
      def main(x):
          def advance(state):
              done, x = state
              return jax.lax.cond(x.sum() > 50, lambda: (jnp.bool_(True), -x), lambda: (done, x + 4))
          return jax.lax.while_loop(lambda state: state[0] == False, advance, (jnp.bool_(False), x))[1]
    inputs: [3xi32=100001 -100002 3]  # whose sum is exactly 50 after four trips
    reference: {outputs: [3xi32=-100021 99982 -23]}

  - name: flag_set_just_past_the_limit
    targets: [xla-cpu, iree-cpu]
    source: *branching
    inputs: [3xi32=1]
    reference: {outputs: [3xi32=-17]}

  - name: until_converged
    description: Newton's square root, which stops when no element moves.
    targets: *no_vulkan
    source: |
      import jax
      import jax.numpy as jnp
      def main(x):
          def refine(state):
              root = (state[1] + x / state[1]) / 2
              return (abs(root - state[1]) < 1e-9).all(), root
          return jax.lax.while_loop(lambda state: state[0] == False, refine, (jnp.bool_(False), x))[1]
    inputs:
      - {shape: [2, 5], dtype: f64, range: [0.5, 900]}
    reference:
      source: |
        import numpy as np
        def main(x):
            return np.sqrt(x)

  - name: scf_while
    frontend: mlir
    targets: [iree-cpu, iree-cuda, iree-vulkan]
    source: &scf |
      func.func @main(%x: tensor<4xi32>, %limit: tensor<i32>) -> tensor<4xi32> {
        %false = arith.constant false
        %first = arith.constant 0 : index
        %bound = tensor.extract %limit[] : tensor<i32>
        %result = scf.while (%now = %x, %done = %false) : (tensor<4xi32>, i1) -> tensor<4xi32> {
          %more = arith.cmpi eq, %done, %false : i1
          scf.condition(%more) %now : tensor<4xi32>
        } do {
        ^bb0(%before: tensor<4xi32>):
          %after = arith.addi %before, %before : tensor<4xi32>
          %head = tensor.extract %after[%first] : tensor<4xi32>
          %past = arith.cmpi sgt, %head, %bound : i32
          scf.yield %after, %past : tensor<4xi32>, i1
        }
        return %result : tensor<4xi32>
      }
    matrix: &limits
      limit: [0, 1000]
    inputs: &scf_inputs
      - 4xi32=125 -70001 3 0
      - i32=${limit}
    reference: &scf_reference
      source: |
        def main(x, limit):
            while True:
                x = 2 * x
                if x[0] > limit:
                    return x

  - name: scf_while_over_buffers
    frontend: mlir
    targets: [mlir-cpu]
    source: *scf
    matrix: *limits
    inputs: *scf_inputs
    passes:
      - tool: mlir
        pipeline: >-
          convert-elementwise-to-linalg,canonicalize,
          one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops}
        contains: [scf\.while]
        absent: [tensor<]
    reference: *scf_reference
