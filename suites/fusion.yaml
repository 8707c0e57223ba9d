description: >
  Programs that every compiler here makes few kernels of. One that loses a fusion still gives the
  right values, and goes over its budget.
cases:
  - name: gelu_with_a_bias
    frontend: jax
    source: |
      import jax
      def main(x, bias):
          return jax.nn.gelu(x + bias) * x
    inputs: [{shape: [16, 32], dtype: f32, range: [-3, 3]}, 32xf32=random]  # to reach its cubic term
    budgets: {dispatches: 1}

  - name: product_with_its_activation
    frontend: torch
    source: |
      def main(x, weight, bias):
          return (x @ weight + bias).relu()
    inputs: [16x32xf32=random, 32x16xf32=random, 16xf32=random]
    budgets: {dispatches: 1}

  - name: sum_of_squared_differences
    frontend: jax
    targets: [iree-cpu, iree-cuda]
    source: |
      def main(x, y):
          return ((x - y) ** 2).sum(1)
    inputs: [16x32xf32=random, 16x32xf32=random]
    budgets: {dispatches: 1}
