# Turning a customer's message into an order. The messages are model-written and model-labelled.
data: orders.jsonl
train: orders-train.jsonl
schema: order.py:Order
model: hf:HuggingFaceTB/SmolLM2-360M-Instruct
arms:
  - {name: schema enforced, strategy: zero(constrained=true)}
  - {name: three examples, strategy: few(3)}
