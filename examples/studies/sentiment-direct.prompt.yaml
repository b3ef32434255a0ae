messages:
  - {role: system, content: "Label each review as one of: {{ labels }}."}
  - role: user
    content: "{% for e in examples %}Review: {{ e.text }}\nSentiment: {{ e.answer }}\n\n{% endfor %}Review: {{ text }}\nSentiment:"
stop: ["\n\n"]
max_tokens: 16
