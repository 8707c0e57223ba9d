description: >
  Training steps as people write them, and a decoder that is compiled once for every length. No case
  has a tolerance: each is held to the bound that is derived from its program.
defaults:
  tags: [models]
cases:
  - name: torch_gradients_of_a_classifier
    description: The loss, every gradient and the batch norm's new statistics.
    frontend: torch
    targets: [iree-cpu, iree-cuda, inductor-cpu]
    options: {training: true, backward: true}
    source: |
      from torch import nn
      from torch.nn import functional

      class main(nn.Module):
          def __init__(self):
              super().__init__()
              self.layers = nn.Sequential(
                  nn.Linear(12, 16, bias=False), nn.BatchNorm1d(16), nn.Tanh(), nn.Linear(16, 4)
              )

          def forward(self, x, wanted):
              return functional.mse_loss(self.layers(x), wanted)
    inputs: [8x12xf32=normal, 8x4xf32=normal]

  - name: torch_step_with_momentum
    description: The loss, its backward pass and the optimiser's update of the weights, in one graph.
    frontend: torch
    targets: [iree-cpu, iree-cuda]
    source: |
      import torch
      from torch import nn
      from torch.nn import functional

      class main(nn.Module):
          def __init__(self):
              super().__init__()
              self.layers = nn.Sequential(nn.Linear(12, 16), nn.GELU(), nn.Linear(16, 4))
              self.optimiser = torch.optim.SGD(self.parameters(), lr=0.5, momentum=0.9)

          def forward(self, x, labels):
              self.optimiser.zero_grad()
              loss = functional.cross_entropy(self.layers(x), labels)
              loss.backward()
              self.optimiser.step()
              return loss
    inputs: [8x12xf32=normal, {shape: [8], dtype: i64, range: [0, 3]}]

  - name: flax_step_with_adamw
    description: A typed key for dropout, and a state whose model and optimiser are static leaves.
    frontend: jax
    options: {x64: false}
    requires: [flax, optax]
    source: |
      import jax
      import optax
      from flax import linen
      from flax.training.train_state import TrainState

      class Classifier(linen.Module):
          @linen.compact
          def __call__(self, x):
              hidden = linen.gelu(linen.LayerNorm()(linen.Dense(16)(x)))
              return linen.Dense(4)(linen.Dropout(0.25, deterministic=False)(hidden))

      def main(state, key, x, labels):
          def loss(params):
              scores = state.apply_fn(params, x, rngs={"dropout": key})
              return optax.softmax_cross_entropy_with_integer_labels(scores, labels).mean()

          value, gradients = jax.value_and_grad(loss)(state.params)
          return value, state.apply_gradients(grads=gradients)

      def example():
          weights, dropout, data = jax.random.split(jax.random.key(0), 3)
          x, model = jax.random.normal(data, (8, 12)), Classifier()
          params = model.init({"params": weights, "dropout": dropout}, x)
          state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.adamw(0.01))
          return state, dropout, x, jax.numpy.arange(8) % 4
    inputs: {from: example}

  - name: decoder_block_at_three_lengths
    description: Causal attention and a gated feed-forward layer, compiled once.
    frontend: torch
    targets: [iree-cpu, iree-cuda]
    source: |
      import torch
      from torch import nn
      from torch.nn import functional

      class main(nn.Module):
          def __init__(self):
              super().__init__()
              self.before_attention, self.before_gate = nn.RMSNorm(16), nn.RMSNorm(16)
              self.query, self.key, self.value, self.mix = (nn.Linear(16, 16) for _ in range(4))
              self.gate, self.up, self.down = nn.Linear(16, 32), nn.Linear(16, 32), nn.Linear(32, 16)

          def forward(self, x):
              normed, places = self.before_attention(x), torch.arange(x.shape[0])
              scores = self.query(normed) @ self.key(normed).T / 4
              scores = scores.masked_fill(places[None] > places[:, None], -torch.inf)
              x = x + self.mix(scores.softmax(-1) @ self.value(normed))
              normed = self.before_gate(x)
              return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))
    calls:
      - inputs: [{shape: [5, 16], dtype: f32, dynamic: &length [{dim: 0, max: 128}]}]
      - inputs: [{shape: [1, 16], dtype: f32, dynamic: *length}]
      - inputs: [{shape: [37, 16], dtype: f32, dynamic: *length}]
