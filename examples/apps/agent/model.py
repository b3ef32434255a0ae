"""Stands in for a model, so that the example needs no key: it writes the agent's next step."""

import re


def step(prompt):
    *_, asked = re.finditer(r"[Oo]rder #(\d+)", prompt)
    seen = re.findall(r"Observation[^:]*: *(.*)", prompt[asked.end() :])
    if not seen:
        return f"Thought: I should look it up.\nAction: find_order[{asked[1]}]"
    if seen[-1] == "refundable":
        return f"Thought: It can be refunded.\nAction: refund[{asked[1]}]"
    return f"Thought: I can answer.\nAction: finish[Our records say: {seen[-1]}.]"
