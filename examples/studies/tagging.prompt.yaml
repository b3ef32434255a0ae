text: |-
  Split each sentence into words, and give each word its part of speech.
  {% for e in examples %}
  Sentence: {{ e.text }}
  Words: {{ e.answer }}
  {% endfor %}
  Sentence: {{ text }}
  Words:
stop: ["\n"]
max_tokens: 256
