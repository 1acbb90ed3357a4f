"""Keeping copies of one image out of two splits, where they would pass memory off as accuracy."""

from collections.abc import Sequence

import numpy as np

from bench.data.draws import stratified_split


def divide_keeping_copies_together(
    labels: np.ndarray, fingerprints: np.ndarray, shares: Sequence[int]
) -> list[np.ndarray] | None:
    """Positions like those of `stratified_split`, or None if that already parts no copies that can stay together."""
    _, first, inverse = np.unique(fingerprints, return_index=True, return_inverse=True)
    positions, originals = np.arange(len(labels)), first[inverse]
    distinct = np.bincount(labels[first], minlength=labels.max() + 1)
    # A class of one or two pictures, such as "blank", can be in every split only through its copies.
    originals = np.where(distinct[labels] < len(shares), positions, originals)
    originals = np.where(distinct[labels[originals]] < len(shares), positions, originals)
    leaders = np.unique(originals)
    if sum(len(np.unique(originals[part])) for part in stratified_split(labels, shares)) == len(leaders):
        return None
    parts = (leaders[part] for part in stratified_split(labels[leaders], shares))
    return [np.concatenate([part, positions[np.isin(originals, part) & (originals != positions)]]) for part in parts]
