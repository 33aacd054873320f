"""Groups of fixations that share a sentence, and the picture that a model is shown of each."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int
from PIL import Image, ImageDraw

from ctsearcher_jax.config import DEGREE_SHARE
from ctsearcher_jax.metrics.sequence import MAX_CLUSTERED_FIXATIONS, mean_shift, nearest_clusters

FOVEA_DEG = 5.0  # The circle's diameter.


@dataclasses.dataclass(frozen=True)
class Group:
    centre_px: tuple[int, int]
    members: Int[np.ndarray, "members"]


def fixation_groups(positions_px: Float[np.ndarray, "n 3"], width_px: int) -> list[Group]:
    """By MeanShift, the most visited first. Those left outside their group's circle are grouped again."""
    radius_px, left, groups = FOVEA_DEG / 2 * DEGREE_SHARE * width_px, np.arange(len(positions_px)), []
    while len(left):
        points = positions_px[left]
        centres = mean_shift(points[:: -(-len(points) // MAX_CLUSTERED_FIXATIONS)], radius_px)
        nearest = nearest_clusters(np.pad(points, ((0, 0), (0, 1))), centres)
        inside = np.linalg.norm(points - centres[nearest], axis=1) <= radius_px
        groups += [
            Group((round(centres[index, 0]), round(centres[index, 1])), left[inside & (nearest == index)])
            for index in np.unique(nearest[inside])
        ]
        left = left[~inside]
    return sorted(groups, key=lambda group: -len(group.members))


def picture_of(image: Image.Image, group: Group, window_deg: float | None, circle: bool) -> Image.Image:
    """The whole image, or a square window around the group that is kept within it."""
    degree_px, centre, picture = DEGREE_SHARE * image.width, np.array(group.centre_px), image.copy()
    if circle:
        radius_px = FOVEA_DEG / 2 * degree_px
        box = [*(centre - radius_px), *(centre + radius_px)]
        ImageDraw.Draw(picture).ellipse(box, outline="red", width=max(round(degree_px / 6), 1))
    if window_deg is None:
        return picture
    sides = np.minimum(max(round(window_deg * degree_px), 1), image.size)
    (left, top), (width, height) = np.clip(centre - sides // 2, 0, image.size - sides).tolist(), sides.tolist()
    return picture.crop((left, top, left + width, top + height))
