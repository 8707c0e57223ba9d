description: >
  Small realistic programs from JAX and from torch. The weights are drawn from the run's seed, and
  the reference is the framework's own eager mode.
defaults:
  tags: [models]
cases:
  - name: jax_mlp_training_step
    description: Cross-entropy, its gradients and one step of SGD. Gives the loss and the new weights.
    frontend: jax
    source: |
      import jax
      import jax.numpy as jnp

      def loss(weights, x, labels):
          w1, b1, w2, b2 = weights
          scores = jax.nn.log_softmax(jax.nn.relu(x @ w1 + b1) @ w2 + b2)
          return -(scores * jax.nn.one_hot(labels, 4, dtype=x.dtype)).sum(-1).mean()

      def main(x, labels, *weights):
          value, gradients = jax.value_and_grad(loss)(weights, x, labels)
          return value, [w - 0.5 * g for w, g in zip(weights, gradients)]
    inputs: &batch_and_weights
      - {shape: [8, 12], dtype: f32, range: [-1, 1]}
      - {shape: [8], dtype: i32, range: [0, 3]}
      - {shape: [12, 16], dtype: f32, range: [-0.5, 0.5]}
      - {shape: [16], dtype: f32, range: [-0.5, 0.5]}
      - {shape: [16, 4], dtype: f32, range: [-0.5, 0.5]}
      - {shape: [4], dtype: f32, range: [-0.5, 0.5]}

  - name: torch_mlp_training_step
    frontend: torch
    source: |
      import torch

      def main(x, labels, w1, b1, w2, b2):
          # torch.export does not trace autograd, so the backward pass is written out.
          hidden = torch.relu(x @ w1 + b1)
          scores = torch.log_softmax(hidden @ w2 + b2, -1)
          wanted = (labels[:, None] == torch.arange(4)).to(x.dtype)
          d_scores = (scores.exp() - wanted) / len(x)
          d_hidden = (d_scores @ w2.T) * (hidden > 0)
          gradients = x.T @ d_hidden, d_hidden.sum(0), hidden.T @ d_scores, d_scores.sum(0)
          loss = -(scores * wanted).sum(-1).mean()
          return loss, [w - 0.5 * g for w, g in zip((w1, b1, w2, b2), gradients)]
    inputs: *batch_and_weights

  - name: jax_convolution_block
    description: Two convolutions with a normalisation between them, a residual and max pooling.
    frontend: jax
    source: |
      import jax
      import jax.numpy as jnp
      import numpy as np

      first, second = np.random.normal(0, 0.2, (2, 3, 3, 4, 4)).astype("float32")
      scale, shift = np.random.uniform(0.5, 1.5, (2, 4)).astype("float32")

      def convolve(x, kernel):
          layout = "NHWC", "HWIO", "NHWC"
          return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)

      def main(x):
          y = jax.nn.standardize(convolve(x, first), (0, 1, 2)) * scale + shift
          y = jax.nn.relu(x + convolve(jax.nn.relu(y), second))
          return jax.lax.reduce_window(y, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    inputs:
      - {shape: [2, 8, 8, 4], dtype: f32, range: [-1, 1]}

  - name: torch_convolution_block
    frontend: torch
    source: |
      from torch import nn

      class main(nn.Module):
          def __init__(self):
              super().__init__()
              norm = nn.BatchNorm2d(4)
              for statistic in norm.running_mean, norm.running_var, norm.weight, norm.bias:
                  nn.init.uniform_(statistic, 0.5, 1.5)  # a new layer would be the identity
              self.branch = nn.Sequential(
                  nn.Conv2d(4, 4, 3, padding=1), norm, nn.ReLU(), nn.Conv2d(4, 4, 3, padding=1)
              )
              self.pool = nn.MaxPool2d(2)

          def forward(self, x):
              return self.pool((x + self.branch(x)).relu())
    inputs:
      - {shape: [2, 4, 8, 8], dtype: f32, range: [-1, 1]}

  - name: jax_transformer_block
    description: Causal attention with two heads and a GELU feed-forward layer, each after a layer norm.
    frontend: jax
    source: |
      import jax
      import jax.numpy as jnp
      import numpy as np

      def weights(rows, columns):
          return np.random.normal(0, rows**-0.5, (rows, columns)).astype("float32")

      project, merge, widen, narrow = weights(16, 48), weights(16, 16), weights(16, 32), weights(32, 16)

      def main(x):
          q, k, v = jnp.split((jax.nn.standardize(x) @ project).reshape(2, 6, 2, 24), 3, -1)
          scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / 8**0.5
          attention = jax.nn.softmax(jnp.where(np.tri(6, dtype=bool), scores, -jnp.inf))
          x = x + jnp.einsum("bhqk,bkhd->bqhd", attention, v).reshape(x.shape) @ merge
          return x + jax.nn.gelu(jax.nn.standardize(x) @ widen) @ narrow
    inputs: &tokens
      - {shape: [2, 6, 16], dtype: f32, range: [-1, 1]}

  - name: torch_transformer_block
    frontend: torch
    source: |
      from torch import nn

      class main(nn.Module):
          def __init__(self):
              super().__init__()
              self.norm1, self.norm2 = nn.LayerNorm(16), nn.LayerNorm(16)
              for parameter in *self.norm1.parameters(), *self.norm2.parameters():
                  nn.init.uniform_(parameter, 0.5, 1.5)  # a new layer neither scales nor shifts
              self.project, self.merge = nn.Linear(16, 48), nn.Linear(16, 16)
              self.feed = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))

          def forward(self, x):
              q, k, v = self.project(self.norm1(x)).reshape(2, 6, 2, 24).transpose(1, 2).chunk(3, -1)
              heads = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
              x = x + self.merge(heads.transpose(1, 2).reshape(x.shape))
              return x + self.feed(self.norm2(x))
    inputs: *tokens
