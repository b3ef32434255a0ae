"""A retrieval bot. Where yours would ask a model, it quotes the best passage."""

import re

import kurabe

PASSAGES = [
    "Standard delivery takes three working days.",
    "Express delivery takes one working day and costs $9.",
    "You may return an item within 30 days.",
    "A refund reaches your card in five working days.",
    "The warranty on a kettle lasts two years.",
    "Gift cards never expire.",
]
SHORTEST_WORD = 4


def words(text):
    return {word for word in re.findall(r"\w+", text.lower()) if len(word) >= SHORTEST_WORD}


def answer(question):
    ranked = sorted(PASSAGES, key=lambda passage: -len(words(passage) & words(question)))
    found = [passage for passage in ranked[:2] if words(passage) & words(question)]
    return kurabe.Output(found[0] if found else "The documents do not say.", context=found)
