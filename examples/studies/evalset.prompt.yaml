messages:
  - {role: system, content: "Answer in one sentence, from the document alone. Say so if it does not tell."}
  - {role: user, content: "<document>{{ doc }}</document>\n{{ question }}"}
max_tokens: 160
