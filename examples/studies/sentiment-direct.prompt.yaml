text: |-
  Label each review as one of: {{ labels }}.

  {% for e in examples %}Review: {{ e.text }}
  Sentiment: {{ e.answer }}

  {% endfor %}Review: {{ text }}
  Sentiment:
stop: ["\n"]
max_tokens: 16
