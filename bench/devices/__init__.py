"""CPUs and cards: what they can do, and how they fail."""
