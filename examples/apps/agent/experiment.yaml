data: cases.yaml
model: python:model.py:step
strategy: react
tool: mcp:server.py
