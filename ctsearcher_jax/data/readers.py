"""Simulated readers, in the two styles that Drew et al. (2013) saw in radiologists.

A driller holds a part of one lung while scrolling through it; a scanner searches each level before moving
on. Both scroll back now and then, and dwell on the nodules that they pass.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from ctsearcher_jax.data.phantom import Ellipsoid, Phantom, point_in_disc


class _Reading:
    def __init__(self, phantom: Phantom, shape: Sequence[int], rng: np.random.Generator) -> None:
        self.rng, self.shape = rng, np.array(shape)
        self.lungs, self.unseen = phantom.all("lung"), phantom.all("nodule")
        self.fixations: list[list[float]] = []

    def look(self, point: Float[np.ndarray, "2"], height: float, typical_s: float) -> None:
        position = np.append(point + self.rng.normal(0, 0.008, 2), height) * self.shape - 0.5
        x, y, z = np.clip(position, 0, self.shape - 1)
        self.fixations.append([round(x, 2), round(y, 2), round(z), round(typical_s * self.rng.lognormal(0, 0.35), 3)])

    def scroll(self, lung: Ellipsoid, direction: int, step: float) -> list[float]:
        """The heights at which the reader stops on a way through the lung, with short returns."""
        progress, heights, back = -0.92, [], 0
        while progress < 0.92:
            heights.append(lung.centre[2] + direction * progress * lung.radii[2])
            back = back - 1 if back else 2 * (progress > -0.5 and self.rng.random() < 0.06)
            progress += step * self.rng.uniform(0.6, 1.4) * (-1 if back else 1)
        return heights

    def inspect_nodules(self, height: float, lungs: Sequence[Ellipsoid]) -> None:
        """Rocks through any nodule that shows at this height in the lungs being searched."""
        for nodule in self.unseen:
            in_view = any(abs(nodule.centre[0] - lung.centre[0]) < lung.radii[0] for lung in lungs)
            if in_view and abs(nodule.centre[2] - height) < nodule.radii[2] and self.rng.random() < 0.9:
                self.unseen = [other for other in self.unseen if other is not nodule]
                towards = 1 if nodule.centre[2] > height else -1
                for phase in range(self.rng.integers(5, 10)):
                    rocking = 0.7 * towards * nodule.radii[2] * np.sin(phase * np.pi / 2)
                    self.look(nodule.centre[:2], nodule.centre[2] + rocking, 0.6)


def drill(phantom: Phantom, shape: Sequence[int], rng: np.random.Generator) -> Float[np.ndarray, "n 4"]:
    """Down the right lung, then up the left. Rows of x, y, slice in RAS voxels, and seconds."""
    reading = _Reading(phantom, shape, rng)
    for lung, direction in zip(reading.lungs, (-1, 1), strict=True):
        held = point_in_disc(rng, 0.6)
        for height in reading.scroll(lung, direction, 0.11):
            held = 0.9 * held + rng.normal(0, 0.12, 2)
            reading.look(lung.point_at(height, held), height, 0.38)
            reading.inspect_nodules(height, [lung])
    return np.array(reading.fixations)


def scan(phantom: Phantom, shape: Sequence[int], rng: np.random.Generator) -> Float[np.ndarray, "n 4"]:
    """Down the chest once, crossing between the lungs at each level."""
    reading = _Reading(phantom, shape, rng)
    lungs = reading.lungs
    for height in reading.scroll(lungs[0], -1, 0.15):
        for lung in lungs:
            for _ in range(rng.integers(1, 3)):
                reading.look(lung.point_at(height, point_in_disc(rng, 0.85)), height, 0.26)
        reading.inspect_nodules(height, lungs)
        lungs = lungs[::-1]
    return np.array(reading.fixations)


def survey(phantom: Phantom, shape: Sequence[int], rng: np.random.Generator) -> Float[np.ndarray, "n 4"]:
    """A few looks at each organ outside the lungs."""
    reading = _Reading(phantom, shape, rng)
    for structure in ("heart", "aorta", "liver", "spine", "chest wall"):
        for part in phantom.all(structure) * int(rng.integers(2, 5)):
            height = np.clip(part.centre[2] + min(part.radii[2], 0.5) * rng.uniform(-0.7, 0.7), 0, 1)
            reading.look(part.point_at(height, point_in_disc(rng, 0.9)), height, 0.3)
    return np.array(reading.fixations)
