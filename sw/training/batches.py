"""Decoded pictures, served in seeded and augmented batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sw.pictures import centre
from sw.preprocess import Preprocess
from sw.training.augment import augmented, cropped

VALUES_IN_ORDER = 1 << 17  # Small batches keep wide maps of exact sums near the cache.
WEIGHTS_PER_VALUE = 4

Batch = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Pictures:
    """`labels` may be masks. With a `crop`, the network sees a part of that size."""

    pixels: np.ndarray
    labels: np.ndarray
    preprocess: Preprocess
    crop: tuple[int, int] | None = None

    @property
    def seen_size(self) -> tuple[int, int]:
        return self.crop or self.pixels.shape[2:]

    def __len__(self) -> int:
        return len(self.labels)

    def in_order(self, network: nn.Module) -> Iterator[Batch]:
        """A network quantizes its weights for each batch, so a large one gets large batches."""
        weights = sum(parameter.numel() for parameter in network.parameters())
        size = max(1, max(VALUES_IN_ORDER, weights // WEIGHTS_PER_VALUE) // self.pixels[0].size)
        for start in range(0, len(self), size):
            part = slice(start, start + size)
            yield self._batch(centre(self.pixels[part], *self.seen_size), self.labels[part])

    def steps(self, size: int) -> int:
        return max(1, len(self) // size)

    def shuffled(self, size: int, seed: Sequence[int], augment: Sequence[str]) -> Iterator[Batch]:
        """Yields `steps(size)` batches that depend on `seed` alone, so a resumed run repeats."""
        rng = np.random.default_rng(seed)
        for chosen in np.array_split(rng.permutation(len(self)), self.steps(size)):
            pixels = cropped(self.pixels[chosen], self.seen_size, rng)
            yield self._batch(*augmented(pixels, self.labels[chosen], augment, rng))

    def _batch(self, pixels: np.ndarray, labels: np.ndarray) -> Batch:
        inputs = torch.from_numpy(self.preprocess.normalize(pixels))
        return inputs.contiguous(memory_format=torch.channels_last), torch.from_numpy(labels).long()
