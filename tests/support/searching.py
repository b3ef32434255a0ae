"""A small task that a search can win: a ticket is labelled rightly once its topic has a rule."""

import kurabe

TOPICS = {"apple": "fruit", "birch": "tree", "cedar": "tree", "damson": "fruit"}
START = "Label the ticket. Never guess."
OPTIONS = {"task": "classify", "strategy": "zero", "instruction": START, "max_calls": 200}


def tickets(count=80):
    topics = list(TOPICS)
    return [
        {"id": f"t{n}", "text": f"ticket <{n}> on {topics[n % 4]}", "label": TOPICS[topics[n % 4]]}
        for n in range(count)
    ]


def reply_to(prompt, text):
    topic = text.split()[-1]
    right = f"{topic} is a {TOPICS[topic]}" in prompt
    return TOPICS[topic] if right else {"fruit": "tree", "tree": "fruit"}[TOPICS[topic]]


def rule_for(instruction, cases):
    return f"{instruction}\n{cases[0]['input'].split()[-1]} is a {cases[0]['expected']}."


def optimize(rows=None, *, model=reply_to, proposer=rule_for, **options):
    """A search's result, and each prompt that its model got."""
    sent = []

    async def counted(prompt, text):
        sent.append(prompt)
        return model(prompt, text)

    options = OPTIONS | options
    return kurabe.optimize(rows or tickets(), model=counted, proposer=proposer, **options), sent
