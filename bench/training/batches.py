"""Images on the device, shuffled and augmented a whole batch at a time."""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from bench.data.images import Images, Split
from bench.training.randomness import stream
from methods.contract import Batch

AHEAD = 2048
"""Images that a GPU augments at once, since its time goes with the number of calls."""


class Pixels:
    """One split, kept as bytes and normalised on demand."""

    def __init__(self, images: Images, split: Split, device: torch.device, dtype: torch.dtype) -> None:
        self.flip, self.padding, self.dtype = images.flip, images.padding, dtype
        self.labels = torch.from_numpy(split.labels).to(device)
        self.bytes = torch.from_numpy(split.images).to(device)
        _, self.height, self.width, self.channels = self.bytes.shape
        # Repeated along a row, because broadcasting over three channels does not vectorise.
        wide = torch.promote_types(dtype, torch.float32)
        self.mean, self.std = (
            torch.tensor(each * self.width, dtype=wide, device=device) for each in (images.mean, images.std)
        )

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, indices: np.ndarray, moves: Tensor | None = None) -> Batch:
        """`moves` has a row for each image: the crop's top, its left, and whether it is mirrored."""
        positions = torch.from_numpy(indices).to(self.bytes.device, non_blocking=True)
        chosen = self.bytes.index_select(0, positions)
        if moves is not None and (self.padding or self.flip):
            chosen = self._augment(chosen, *moves.to(chosen.device, non_blocking=True).unbind(1))
        rows = chosen.reshape(len(chosen), self.height, -1).to(self.mean.dtype).sub_(self.mean).div_(self.std)
        return Batch(rows.to(self.dtype).view(chosen.shape).permute(0, 3, 1, 2), self.labels[positions], indices)

    def _augment(self, images: Tensor, top: Tensor, left: Tensor, mirrored: Tensor) -> Tensor:
        sources = torch.arange(len(images), device=images.device)
        if self.flip:
            sources += mirrored * len(images)
            images = torch.cat([images, images.flip(2)])
        padded = torch.nn.functional.pad(images, (0, 0, *[self.padding] * 4))
        crops = padded.unfold(1, self.height, 1).unfold(2, self.width, 1).permute(0, 1, 2, 4, 5, 3)
        return crops[sources, top, left]

    def fixed_batches(self, count: int, batch_size: int) -> list[Batch]:
        """The same images in the same batches for every run, method and seed."""
        # The legacy generator's stream is the one that NumPy promises never to change.
        order = np.random.RandomState(0).permutation(len(self))[:count]
        return [self.batch(part) for part in np.array_split(order, -(-len(order) // batch_size))]


def _cut_out(images: Tensor, share: float, rng: np.random.Generator) -> None:
    """The square's centre is uniform over the image, so part of it may lie outside (DeVries and Taylor 2017)."""
    inside = []
    for side in images.shape[2:]:
        length = round(share * side)
        offsets = np.arange(side) - (rng.integers(side, size=(len(images), 1)) - length // 2)
        inside.append(torch.from_numpy((offsets >= 0) & (offsets < length)).to(images.device, non_blocking=True))
    images.masked_fill_(inside[0][:, None, :, None] & inside[1][:, None, None, :], 0)


class Feed:
    """Endless augmented batches. Each depends only on the seed, the purpose and its number."""

    def __init__(
        self, pixels: Pixels, batch_size: int, seed: int, purpose: str, *, crop: bool = True, cutout: float = 0.0
    ) -> None:
        self.pixels, self.seed, self.purpose, self.crop = pixels, seed, purpose, crop
        self.cutout = cutout
        self.batch_size = min(batch_size, len(pixels))
        self.steps_per_epoch = len(pixels) // self.batch_size
        self.drawn = 0
        self.order = np.empty(0, np.int64)
        self.moves = torch.empty(0)
        self.ready: deque[Batch] = deque()

    @property
    def starts_epoch(self) -> bool:
        return self.drawn % self.steps_per_epoch == 0

    def next(self, order: np.ndarray | None = None) -> Batch:
        """At the start of an epoch, `order` replaces the shuffle."""
        epoch, step = divmod(self.drawn, self.steps_per_epoch)
        if step == 0:
            count, offsets = len(self.pixels), 2 * self.pixels.padding + 1
            shuffle = stream(self.seed, f"{self.purpose} order", epoch).permutation(count)
            self.order = shuffle if order is None else np.resize(np.asarray(order, np.int64), count)
            moves = stream(self.seed, f"{self.purpose} augmentation", epoch).integers(
                (offsets, offsets, 2), size=(count, 3)
            )
            if not self.crop:
                moves[:, :2] = self.pixels.padding
            self.moves = torch.from_numpy(moves)
        self.drawn += 1
        if not self.ready:
            self._prepare(step)
        batch = self.ready.popleft()
        if self.cutout:
            _cut_out(batch.images, self.cutout, stream(self.seed, f"{self.purpose} cutout", self.drawn))
        return batch

    def _prepare(self, step: int) -> None:
        size = self.batch_size
        count = 1 if self.pixels.bytes.is_cpu else min(max(1, AHEAD // size), self.steps_per_epoch - step)
        part = slice(step * size, (step + count) * size)
        images, labels, indices = self.pixels.batch(self.order[part], self.moves[part])
        # Parts that share no version counter, so that a method may change one batch while another awaits its gradient.
        self.ready.extend(map(Batch, images.unsafe_split(size), labels.unsafe_split(size), indices.reshape(-1, size)))

    def state_dict(self) -> dict[str, Tensor | int]:
        return {"drawn": self.drawn, "order": torch.from_numpy(self.order), "moves": self.moves}

    def load_state_dict(self, state: dict) -> None:
        self.drawn, self.order, self.moves = state["drawn"], state["order"].numpy(), state["moves"]
        self.ready.clear()
