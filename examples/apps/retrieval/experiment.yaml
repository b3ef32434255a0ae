data: cases.yaml
model: python:app.py:answer
checks:
  - {name: retrieved, function: "checks.py:retrieved"}
  - {name: grounded, function: "checks.py:grounded"}
max_p95: 5
