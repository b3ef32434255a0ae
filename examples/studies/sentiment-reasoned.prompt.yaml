messages:
  - role: user
    content: |-
      Review: {{ text }}

      List what it praises and what it faults. Then end with "Answer:" and one of: {{ labels }}.
max_tokens: 160
