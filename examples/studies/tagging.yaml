data: ../tagging/test.conllu
train: ../tagging/pool.conllu
models: [hf:HuggingFaceTB/SmolLM2-135M-Instruct]
prompts: [tagging.prompt.yaml]
strategies: ["few(12, pick=rotate)"]
limit: 4
