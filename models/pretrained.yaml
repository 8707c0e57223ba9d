description: >
  Pretrained models at pinned revisions, held to bounds derived from torch's eager mode. The nightly
  runs them. They need the `models` extra, and download 1.3 GB.
defaults:
  tags: [pretrained]
  frontend: torch
  requires: [transformers]
  deterministic: true  # each model is at a pinned revision
  timeout: 900
  # No model has an f64, but torch-mlir works out a variance in one. IREE narrows that by default,
  # and its CUDA code needs it to: see cuda_faults::variance_in_f64.
  flags: {iree-cuda: [--iree-input-demote-f64-to-f32=true]}
cases:
  - name: distilgpt2
    description: A prompt, and then decode steps on the cache that the loaded module keeps.
    source: |
      import hub, torch
      from transformers import GPT2LMHeadModel, StaticCache
      class main(torch.nn.Module):
          def __init__(self):
              super().__init__()
              self.model = hub.pretrained(GPT2LMHeadModel, "distilbert/distilgpt2", "2290a62682d06624634c1f46a6ad5be0f47f38aa")
              config = self.model.config
              self.cache = StaticCache(config, max_cache_len=16)
              self.cache.early_initialization(1, config.n_head, config.n_embd // config.n_head, torch.float32, "cpu")
              self.kept = [(layer, name) for layer in self.cache.layers for name in ("keys", "values", "cumulative_length")]
              for at, (layer, name) in enumerate(self.kept):
                  self.register_buffer(f"{name}_{at // 3}", getattr(layer, name))
          def forward(self, tokens):
              for (layer, name), buffer in zip(self.kept, self.buffers(recurse=False)):
                  setattr(layer, name, buffer)
              return self.model(tokens, past_key_values=self.cache).logits
    calls:
      - inputs: [1x8xi64=464 17050 2900 262 1430 656 4572 2438]
      - inputs: [1x1xi64=11]
      - inputs: [1x1xi64=290]
      - inputs: [1x1xi64=788]

  - name: minilm
    description: Two sentences, the second of them padded.
    source: |
      import hub, torch
      from transformers import BertModel
      main = hub.pretrained(BertModel, "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41")
      def example():
          mask = (torch.arange(16) < torch.tensor([[16], [11]])).long()
          return {"input_ids": torch.randint(1000, 30000, (2, 16)) * mask, "attention_mask": mask}
    inputs: {from: example}

  - name: resnet50
    source: |
      import hub
      from transformers import ResNetForImageClassification
      main = hub.pretrained(ResNetForImageClassification, "microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19")
    inputs: [1x3x224x224xf32=random]

  - name: vit_base
    source: |
      import hub
      from transformers import ViTForImageClassification
      main = hub.pretrained(ViTForImageClassification, "google/vit-base-patch16-224", "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3")
    inputs: [1x3x224x224xf32=random]

  - name: whisper_tiny
    description: The encoder on 30 seconds of sound, and the decoder on its first four tokens.
    source: |
      import hub, torch
      from transformers import WhisperForConditionalGeneration
      main = hub.pretrained(WhisperForConditionalGeneration, "openai/whisper-tiny", "169d4a4341b33bc18d8881c4b69c2e104e1cc0af")
      def example():
          start = torch.tensor([[50258, 50259, 50359, 50363]])
          return {"input_features": torch.rand(1, 80, 3000) * 2 - 1, "decoder_input_ids": start, "use_cache": False}
    inputs: {from: example}

  - name: smollm2_in_bf16
    description: >
      One prompt, in the checkpoint's own dtype. Thirty layers of bf16 leave the logits a wide bound, so
      the hidden states are returned too: the early ones are judged more closely.
    source: |
      import hub, torch
      from transformers import LlamaForCausalLM
      main = hub.pretrained(LlamaForCausalLM, "HuggingFaceTB/SmolLM2-135M", "93efa2f097d58c2a74874c7e644dbc9b0cee75a2")
      assert main.dtype == torch.bfloat16
      def example():
          prompt = torch.tensor([[504, 25316, 2852, 260, 1578, 618, 5746, 2909, 28, 284, 260, 2909, 8344, 335, 260, 7413]])
          return {"input_ids": prompt, "use_cache": False, "output_hidden_states": True}
    inputs: {from: example}
