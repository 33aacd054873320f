"""What the viewers of an image were asked, and what they answered."""

import collections
import dataclasses
from collections.abc import Mapping

FREE_VIEWING = "What do you see in the image?"


@dataclasses.dataclass(frozen=True)
class Task:
    question: str = FREE_VIEWING
    answers: Mapping[str, str] = dataclasses.field(default_factory=dict)  # By subject.
    target: str = ""  # What was searched for,
    target_box_px: tuple[float, ...] = ()  # and its left, top, right and bottom, if it is there.

    def prompt(self, answer: str = "") -> str:
        return f"Question: {self.question}" + f" Answer: {answer}." * bool(answer)

    def commonest_answers(self, count: int) -> list[str]:
        return [answer for answer, _ in collections.Counter(sorted(self.answers.values())).most_common(count)]
