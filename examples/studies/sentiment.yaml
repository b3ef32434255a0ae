data: ../sentiment/reviews.jsonl
train: ../sentiment/train.jsonl
models: [hf:HuggingFaceTB/SmolLM2-135M-Instruct]
arms:
  - {name: zero-shot, strategy: zero, prompt: sentiment-direct.prompt.yaml}
  - {name: few-shot, strategy: few(3), prompt: sentiment-direct.prompt.yaml}
  - {name: chain of thought, strategy: zero, prompt: sentiment-reasoned.prompt.yaml}
limit: 12
