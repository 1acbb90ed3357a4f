"""The scores that architectures inherit from a trained supernet, by name."""

from collections.abc import Callable, Sequence

import numpy as np

from bench.measuring.scoring import ScoreBook, Scores, oriented, smoothed_space
from bench.spaces.space import Architecture


class Inherited:
    def __init__(self, book: ScoreBook, scored: Sequence[Architecture]) -> None:
        self.book, self.scored, self.space = book, scored, book.scorer.supernet.space
        self.progress: Callable[[int, int], None] = lambda done, total: None
        self._smoothed: np.ndarray | None = None

    def all_scores(self, architectures: Sequence[Architecture]) -> list[Scores]:
        return self.book.scores(architectures, self.progress)

    def __call__(self, name: str, architectures: Sequence[Architecture]) -> np.ndarray:
        """Higher is better."""
        if name != "smoothed":
            return oriented(self.all_scores(architectures), name)
        if self._smoothed is None:
            self._smoothed = smoothed_space(self.space, self.scored, self.all_scores(self.scored))
        return self._smoothed[list(map(self.space.index, architectures))]

    def forget_if_outdated(self) -> bool:
        """A method may change the weights as it picks, and earlier scores then no longer hold."""
        if is_outdated := self.book.forget_if_outdated():
            self._smoothed = None
        return is_outdated
