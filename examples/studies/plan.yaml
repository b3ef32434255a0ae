data: ../plan/problems.en.jsonl
task: number
models: [hf:HuggingFaceTB/SmolLM2-135M-Instruct]
tools: [calculator]
prompts: [plan.prompt.yaml]
strategies: ["vote(plan(rounds=3), n=2, merge=model)"]
limit: 2
