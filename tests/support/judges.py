"""Scripted judges, and small sets for them to judge."""

import json

from support.cli import write_jsonl


def material(messages):
    """What a judge is shown."""
    return json.loads(messages[-1]["content"])


def judging(decide, seen=None):
    """A function that judges. `decide` gets the material, and returns the verdict's JSON."""

    async def judge(messages):
        if seen is not None:
            seen.append(material(messages))
        return decide(material(messages))

    return judge


def questions(count, **more):
    return [{"id": f"q{n}", "question": f"question {n}", **more} for n in range(count)]


def number(text):
    """Which of `questions` a text is about."""
    return int(next(word for word in text.split() if word.isdigit()))


def replies(name, texts):
    """A file of replies to `questions`."""
    rows = ({"id": f"q{n}", "output": text} for n, text in enumerate(texts))
    return write_jsonl(name, rows)
