"""Checks that tell a fault of retrieval from a fault of the answer."""


def retrieved(reply, context, expected=None):
    return expected is None or expected in " ".join(context) or f"no passage has {expected!r}"


def grounded(reply, context):
    return not context or reply in context or "the reply is in no passage"
