"""The former home of the tagging tables."""


def print_tagging(*_: object, details: bool) -> None:
    """`print_summary` has printed them."""
