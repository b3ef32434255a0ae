data: ../react/questions.jsonl
task: qa
corpus: ../react/pages.jsonl
models: [hf:HuggingFaceTB/SmolLM2-135M-Instruct]
prompts: [react.txt]
strategies: [react(steps=4)]
max_tokens: 128
limit: 2
