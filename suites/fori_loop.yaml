description: >
  Counted loops in JAX. IREE's XLA importer once aborted on a loop with constant bounds that
  carried an array argument: it erased the bound's constant while the condition still used it.
defaults:
  frontend: jax
  link: https://github.com/iree-org/iree/issues/5648
  tags: [control-flow]
cases:
  - name: static_bounds
    description: The reported trigger is dtype=i32, ten trips that add the counter to three values.
    targets: &with_vulkan [xla-cpu, xla-cuda, iree-cpu, iree-cuda, iree-vulkan]
    source: &ten_trips |
      import jax
      def main(values):
          return jax.lax.fori_loop(0, 10, lambda step, total: total + step, values)
    matrix:
      dtype: [i32, f32]
    inputs:
      - 3x${dtype}=7 -50 100001
    reference: &plus_45
      source: |
        def main(values):
            return values + 45

  - name: other_dtypes
    description: 100 + 45 wraps in i8. Every partial sum is exact in bf16.
    source: *ten_trips
    matrix:
      dtype: [i8, i64, bf16, f64]
    inputs:
      - 3x${dtype}=100 -50 0
    reference: *plus_45

  - name: wide_dtypes
    description: A value that 32 bits cannot hold.
    source: *ten_trips
    matrix:
      dtype: [i64, f64]
    inputs:
      - 3x${dtype}=5000000001 -50 0
    reference: *plus_45

  - name: as_while_loop
    description: The same trigger, with the counter and its test written out.
    targets: *with_vulkan
    source: |
      import jax
      import jax.numpy as jnp
      def main(values):
          def advance(state):
              step, total = state
              return step + 1, total + step
          return jax.lax.while_loop(lambda state: state[0] < 10, advance, (jnp.int32(0), values))[1]
    inputs: [3xi32=7 -50 100001]
    reference: *plus_45

  - name: few_trips
    description: Constant bounds that let a compiler drop the loop, or inline its one trip.
    source: |
      import jax
      def main(values):
          return jax.lax.fori_loop(4, 4 + ${trips}, lambda step, total: 2 * total + step, values)
    matrix:
      trips: [0, 1]
    inputs: [3xi32=7 -50 100001]
    reference:
      source: |
        def main(values):
            return 2 * values + 4 if ${trips} else values

  - name: traced_bounds
    description: From -2 up to a run-time bound that is below, at or above it. Order matters.
    source: &traced |
      import jax
      def main(values, low, high):
          return jax.lax.fori_loop(low, high, lambda step, total: 2 * total + step, values)
    matrix:
      high: [-5, -2, 9]
    inputs:
      - 3xi32=7 -50 100001
      - i32=-2
      - i32=${high}
    reference: &doubled_in_turn
      source: |
        def main(values, low, high):
            for step in range(low, high):
                values = 2 * values + step
            return values

  - name: traced_bounds_far_from_zero
    description: The counter itself needs more than 16 bits.
    source: *traced
    inputs: [3xi32=7 -50 100001, i32=70000, i32=70005]
    reference: *doubled_in_turn

  - name: scalar_carry
    description: 20! needs 62 bits.
    source: |
      import jax
      def main(product):
          return jax.lax.fori_loop(1, 21, lambda step, product: product * step, product)
    inputs: [i64=1]
    reference: {outputs: [i64=2432902008176640000]}

  - name: tuple_carry
    description: Two carries change places on every trip, beside a third of another dtype.
    source: |
      import jax
      def main(older, newer, scale):
          def advance(_, state):
              older, newer, scale = state
              return newer, older + newer, scale / 2
          return jax.lax.fori_loop(0, 7, advance, (older, newer, scale))
    inputs: [3xi32=0 2 -400001, 3xi32=1 1 9, 2xf32=128 -48.3]
    reference:
      source: |
        def main(older, newer, scale):
            for _ in range(7):
                older, newer, scale = newer, older + newer, scale / 2
            return older, newer, scale

  - name: indexed_by_the_counter
    description: A running sum in place, where each trip reads the row that the last one wrote.
    source: |
      import jax
      def main(rows):
          return jax.lax.fori_loop(1, 6, lambda at, rows: rows.at[at].set(rows[at] + rows[at - 1]), rows)
    inputs:
      - {shape: [6, 4], dtype: i32, range: [-999999, 999999]}
    reference:
      source: |
        def main(rows):
            return rows.cumsum(0, dtype=rows.dtype)

  - name: nested
    description: The inner bound is constant, or is the outer counter.
    source: |
      import jax
      def main(values):
          def outer(i, total):
              return jax.lax.fori_loop(0, ${inner}, lambda j, total: 2 * total + i - j, total)
          return jax.lax.fori_loop(0, 5, outer, values)
    matrix:
      inner: [3, i]
    inputs:
      - 2x3xi32=-2 -1 0 1 2 40001
    reference:
      source: |
        def main(values):
            for i in range(5):
                for j in range(${inner}):
                    values = 2 * values + i - j
            return values
