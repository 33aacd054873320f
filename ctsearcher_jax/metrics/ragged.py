"""Many sequences of different lengths in one array, so that NumPy prepares them all at once."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int, Shaped


@dataclasses.dataclass(frozen=True, eq=False)
class Ragged:
    values: Shaped[np.ndarray, "total ..."]
    lengths: Int[np.ndarray, "sequences"]

    @classmethod
    def of(cls, sequences: Sequence[np.ndarray]) -> "Ragged":
        return cls(np.concatenate(sequences), np.array([len(sequence) for sequence in sequences]))

    @functools.cached_property
    def starts(self) -> Int[np.ndarray, "sequences"]:
        return np.cumsum(self.lengths) - self.lengths

    def __getitem__(self, index: int | np.integer) -> Shaped[np.ndarray, "length ..."]:
        return self.values[self.starts[index] : self.starts[index] + self.lengths[index]]

    def spread(self, per_sequence: Shaped[np.ndarray, "..."]) -> Shaped[np.ndarray, "..."]:
        """Gives each value its sequence's entry."""
        return np.repeat(per_sequence.T, self.lengths, axis=-1).T

    def holding(self, values: Shaped[np.ndarray, "total ..."]) -> "Ragged":
        return Ragged(values, self.lengths)

    def places(self) -> Int[np.ndarray, "total"]:
        """Each value's index within its sequence."""
        return np.arange(len(self.values)) - self.spread(self.starts)

    def sums(self, counts: Int[np.ndarray, "total"] | Bool[np.ndarray, "total"]) -> Int[np.ndarray, "sequences"]:
        running = np.concatenate([[0], np.cumsum(counts)])
        return running[self.starts + self.lengths] - running[self.starts]

    def take(self, indices: Int[np.ndarray, "chosen"]) -> "Ragged":
        return Ragged.of([self[index] for index in indices])

    def repeat(self, counts: Int[np.ndarray, "total"]) -> "Ragged":
        return Ragged(np.repeat(self.values, counts, axis=0), self.sums(counts))

    def padded(self, indices: Int[np.ndarray, "chosen"], batch: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The chosen sequences as `batch` rows of `size`, and their lengths. Spare rows are empty."""
        rows = np.zeros((batch, size, *self.values.shape[1:]), self.values.dtype)
        lengths = np.zeros(batch, np.int32)
        lengths[: len(indices)] = self.lengths[indices]
        for row, start, length in zip(rows, self.starts[indices].tolist(), lengths.tolist(), strict=False):
            row[:length] = self.values[start : start + length]
        return rows, lengths

    def extended(self, lengths: Int[np.ndarray, "sequences"], filler: Sequence[float]) -> "Ragged":
        """Appends `filler` to each sequence that is shorter than its entry of `lengths`."""
        lengths = np.maximum(lengths, self.lengths)
        longer = Ragged(np.tile(np.asarray(filler, self.values.dtype), (lengths.sum(), 1)), lengths)
        longer.values[self.spread(longer.starts) + self.places()] = self.values
        return longer
