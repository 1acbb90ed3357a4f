"""Cards for tests of planning, on a machine that has none."""

from bench.devices import cards


def pretend_cards(monkeypatch, *capabilities):
    """A usable card for each compute capability, such as 80, and an unusable one for each None."""
    tried = tuple(
        cards.Card(number, "Pretend", capability, "" if capability else "It is broken.")
        for number, capability in enumerate(capabilities)
    )
    monkeypatch.setattr(cards, "tried_cards", lambda: tried)
