max_tokens: 128
roles:
  planner:
    messages:
      - {role: system, content: "You plan. Write a short numbered list of steps."}
      - {role: user, content: "Goal: {{ objective }}"}
  observer:
    messages:
      - {role: system, content: "You review a plan. Reply OK, or write a better numbered list."}
      - {role: user, content: "Goal: {{ objective }}\nPlan:\n{{ plan }}\nResults:\n{{ result }}"}
  executor:
    messages:
      - {role: system, content: "You do one step. Write its result, or Action: NAME[INPUT] to use: {{ tool_names }}."}
      - {role: user, content: "Goal: {{ objective }}\nResults:\n{{ result }}\nStep: {{ step }}"}
  responder:
    messages:
      - {role: system, content: "You give the answer that the results show."}
      - {role: user, content: "Goal: {{ objective }}\nResults:\n{{ result }}"}
  merge:
    messages:
      - {role: system, content: "You write the answer on which most attempts agree."}
      - {role: user, content: "Goal: {{ objective }}\n{{ candidates }}"}
