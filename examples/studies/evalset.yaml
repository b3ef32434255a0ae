data: ../evalset/cases.yaml
models: [hf:HuggingFaceTB/SmolLM2-135M-Instruct]
prompts: [evalset.prompt.yaml]
limit: 10
