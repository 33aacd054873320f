"""Chest phantoms: a body with lungs, heart, aorta, spine, liver and nodules, each placed at random.

Anatomy lies in fractions of the scanned box, along right, anterior and superior.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, UInt8

HOUNSFIELD = {
    "air": -1000,
    "chest wall": -60,
    "liver": 70,
    "lung": -820,
    "heart": 130,
    "aorta": 230,
    "spine": 600,
    "nodule": 180,
}
STRUCTURES = tuple(HOUNSFIELD)
BOX_MM = (352.0, 352.0, 330.0)


@dataclasses.dataclass(frozen=True)
class Ellipsoid:
    structure: str
    centre: Float[np.ndarray, "3"]
    radii: Float[np.ndarray, "3"]

    def point_at(self, height: float, direction: Float[np.ndarray, "2"]) -> Float[np.ndarray, "2"]:
        """Where a point of the unit disc lies in the cross-section at `height`."""
        narrowing = np.sqrt(max(1 - ((height - self.centre[2]) / self.radii[2]) ** 2, 0.04))
        return self.centre[:2] + self.radii[:2] * narrowing * direction


def point_in_disc(rng: np.random.Generator, radius: float) -> Float[np.ndarray, "2"]:
    angle = rng.uniform(0, 2 * np.pi)
    return radius * np.sqrt(rng.random()) * np.array([np.cos(angle), np.sin(angle)])


@dataclasses.dataclass(frozen=True)
class Phantom:
    parts: tuple[Ellipsoid, ...]  # A later part covers an earlier one.

    def all(self, structure: str) -> list[Ellipsoid]:
        return [part for part in self.parts if part.structure == structure]

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Phantom":
        middle = 0.5 + rng.uniform(-1, 1, 3) * (0.1, 0.16, 0.13)
        size = rng.uniform((0.3, 0.22, 0.24), (0.39, 0.31, 0.35))

        def part(structure: str, offset: Sequence[float], radii: Sequence[float]) -> Ellipsoid:
            centre = middle + size * (offset + rng.normal(0, 0.025, 3))
            return Ellipsoid(structure, centre, size * radii * rng.uniform(0.93, 1.07, 3))

        lungs = [part("lung", (side * 0.47, 0, 0), (0.38, 0.7, 1)) for side in (1, -1)]
        nodules = []
        for _ in range(rng.integers(1, 4)):
            lung = lungs[rng.integers(2)]
            height = lung.centre[2] + lung.radii[2] * rng.uniform(-0.7, 0.7)
            centre = np.append(lung.point_at(height, point_in_disc(rng, 0.65)), height)
            nodules.append(Ellipsoid("nodule", centre, rng.uniform(10, 15) / np.array(BOX_MM)))
        body = part("chest wall", (0, 0, 0), (1, 1, 12))
        liver = part("liver", (0.3, 0.05, -1.45), (0.58, 0.7, 0.55))
        heart = part("heart", (-0.08, 0.35, -0.3), (0.24, 0.36, 0.4))
        aorta = part("aorta", (-0.06, -0.28, 0), (0.085, 0.11, 12))
        spine = part("spine", (0, -0.68, 0), (0.13, 0.18, 12))
        return cls((body, liver, *lungs, heart, aorta, spine, *nodules))

    def labels(self, shape: Sequence[int]) -> UInt8[np.ndarray, "x y z"]:
        """Each voxel's index into STRUCTURES."""
        axes = np.ix_(*((np.arange(size) + 0.5) / size for size in shape))
        labels = np.zeros(shape, np.uint8)
        for part in self.parts:
            x, y, z = (
                ((axis - centre) / radius) ** 2
                for axis, centre, radius in zip(axes, part.centre, part.radii, strict=True)
            )
            labels[x + y <= 1 - z] = STRUCTURES.index(part.structure)
        return labels

    def hounsfield(self, shape: Sequence[int], rng: np.random.Generator) -> Float[np.ndarray, "x y z"]:
        labels = self.labels(shape)
        noise = 12 * rng.standard_normal(labels.shape, np.float32) * (labels > 0)
        return np.round(np.array(list(HOUNSFIELD.values()), np.float32)[labels] + noise)

    def findings(self) -> list[str]:
        right, left = self.all("lung")
        findings = []
        for nodule in self.all("nodule"):
            side = "right" if nodule.centre[0] > (right.centre[0] + left.centre[0]) / 2 else "left"
            level = "upper" if nodule.centre[2] > right.centre[2] else "lower"
            findings.append(f"{2 * nodule.radii[0] * BOX_MM[0]:.0f} mm nodule in the {side} {level} lung")
        return findings
