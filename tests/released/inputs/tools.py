def price(item: str, count: int = 1) -> float:
    """The price of some items, in euros."""
    return 4.0 * count
