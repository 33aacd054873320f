"""A dataset's index: everything but the voxels, which are read on demand."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence

from ctsearcher_jax import files
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.task import Task
from ctsearcher_jax.volume import Geometry, Volume

SPLITS = ("train", "validation", "test")


def _mirror_words(sentence: str) -> str:
    other = {"left": "right", "right": "left"}
    return re.sub(r"\b(left|right)\b", lambda side: other[side[0].lower()], sentence, flags=re.IGNORECASE)


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """A volume and its scanpaths."""

    name: str
    recording: str
    geometry: Geometry
    scanpaths: tuple[Scanpath, ...]
    volume_digest: str
    read_volume: Callable[[], Volume]
    report: str = ""
    findings: tuple[str, ...] = ()
    task: Task = dataclasses.field(default_factory=Task)

    def mirrored(self) -> "Case":
        """With left and right exchanged, in the voxels, the gaze and its sentences alike."""
        geometry = self.geometry

        def read_volume() -> Volume:
            return Volume.on(geometry, geometry.array_from_ras(self.read_volume().to_ras().voxels[::-1]), self.name)

        def mirror(scanpath: Scanpath) -> Scanpath:
            positions = scanpath.ras_positions_vox * (-1, 1, 1) + (geometry.ras.shape[0] - 1, 0, 0)
            return scanpath.moved(geometry.positions_from_ras(positions), geometry).saying(
                map(_mirror_words, scanpath.sentences)
            )

        scanpaths, digest = tuple(map(mirror, self.scanpaths)), files.digest(self.volume_digest, "mirrored")
        answers = {subject: _mirror_words(answer) for subject, answer in self.task.answers.items()}
        task = Task(_mirror_words(self.task.question), answers)
        return Case(self.name, self.recording, geometry, scanpaths, digest, read_volume, task=task)


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    simulated: bool
    train: tuple[Case, ...]
    validation: tuple[Case, ...]
    test: tuple[Case, ...]
    labelled_by: str = ""

    @property
    def cases(self) -> tuple[Case, ...]:
        return self.train + self.validation + self.test

    def with_mirror_images(self) -> "Dataset":
        return dataclasses.replace(self, train=self.train + tuple(case.mirrored() for case in self.train))

    def with_others(self, others: Sequence["Dataset"]) -> "Dataset":
        """For co-training. An image that any of them holds out is neither trained nor validated on."""
        if not others:
            return self
        everyone, pooled = [self, *others], {}
        held = {case.volume_digest for each in everyone for case in each.test}
        for split in ("validation", "train"):
            pooled[split] = tuple(
                case for each in everyone for case in getattr(each, split) if case.volume_digest not in held
            )
            held |= {case.volume_digest for case in pooled[split]}
        return dataclasses.replace(self, **pooled)

    def training_sentences(self) -> Iterator[str]:
        return (sentence for case in self.train for scanpath in case.scanpaths for sentence in scanpath.sentences)

    def digest(self) -> str:
        """Changes with any voxel, fixation or split, but not with where the files lie."""
        parts: list[object] = [[len(getattr(self, split)) for split in SPLITS]]
        for case in self.cases:
            parts += [case.name, case.volume_digest, dataclasses.asdict(case.task)]
            parts += [
                part for each in case.scanpaths for part in (each.subject, each.fixations.tobytes(), *each.sentences)
            ]
        return files.digest(*parts)
