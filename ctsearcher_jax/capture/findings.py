"""Findings in a report, with their places and sizes, by rules in the manner of SARLE (Draelos et al. 2021).

The words are in findings.toml. Dictation has no punctuation, so statements are told apart by how they begin and end.
"""

import dataclasses
import functools
import importlib.resources
import re
import tomllib
from collections.abc import Iterator
from typing import Any

_ONES = "zero one two three four five six seven eight nine ten"
_ONES += " eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_ONES.split())}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), start=2)}
_DECIMAL = r"\d+(?:\.\d+)?"
_SIZE = re.compile(rf"({_DECIMAL}(?: ?(?:x|by|to) ?{_DECIMAL})*) ?(mm|millimet\w+|cm|centimet\w+)\b")
_LARGE_MM = 10


@dataclasses.dataclass(frozen=True)
class Finding:
    label: str
    locations: tuple[str, ...] = ()
    size_mm: float | None = None

    def __str__(self) -> str:
        size = [f"{self.size_mm:g} mm"] if self.size_mm else []
        return ", ".join([self.label, *self.locations, *size])


@functools.cache
def _rules() -> dict[str, Any]:
    """A pattern matches from the start of a word, and ~ in it stands for up to four other words."""
    rules = tomllib.loads(
        importlib.resources.files("ctsearcher_jax.capture").joinpath("findings.toml").read_text("utf-8")
    )
    gap = rf"\w*(?: (?!(?:{rules['grammar']['not_across']})\b)[\w.]+){{0,4}}? "
    for section in ("grammar", "findings", "locations"):
        rules[section] = {
            name: re.compile(
                rf"(?<![\w.])(?:{pattern.replace('~', gap)})" + (r"\b" if section != "findings" else r"\w*")
            )
            for name, pattern in rules[section].items()
        }
    return rules


def _normalised(report: str) -> str:
    """Lower case, with numbers as digits and with punctuation as words of its own."""
    text = re.sub(r"(\d),(\d)", r"\1.\2", report.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    text = re.sub(
        r"(?<!\d)\.|\.(?!\d)|[;:!?\n]|\b(?:period|full stop|new paragraph)\b", " ; ", text.replace("'s ", " is ")
    )
    text = " ".join(re.sub(r"[^\w.;,]", " ", re.sub(r",|\bcomma\b", " , ", text)).split())
    text = re.sub(rf"\b(?:{'|'.join(_VALUES)})\b", lambda word: str(_VALUES[word[0]]), text)
    text = re.sub(r"\b([2-9])0 ([1-9])\b(?!\.)", r"\1\2", text)
    text = re.sub(r"(\d+ )?\bpoint (\d)", lambda match: f"{(match[1] or '0').strip()}.{match[2]}", text)
    return re.sub(r"(\d+) and a half", r"\1.5", text)


def _statements(text: str) -> Iterator[str]:
    grammar = _rules()["grammar"]
    for sentence in text.split(";"):
        cuts = {match.start() for match in grammar["opens"].finditer(sentence)}
        cuts |= {match.end() for match in grammar["closes"].finditer(sentence)}
        edges = sorted({0, len(sentence), *cuts})
        yield from (sentence[start:end].strip() for start, end in zip(edges, edges[1:], strict=False))  # noqa: RUF007


def _without_negated(statement: str, mentions: list[tuple[str, int, int]]) -> tuple[list[tuple[str, int, int]], str]:
    """The mentions that stand, and the statement with its normal and negated stretches blanked."""
    grammar = _rules()["grammar"]
    text = grammar["only_seems_negated"].sub(lambda match: "_" * len(match[0]), statement)
    stretches = []
    for trigger in grammar["negates_next"].finditer(text):
        # "no effusion small pneumothorax": a word that asserts ends the stretch, unless it continues a list.
        ends = (
            cue.start()
            for cue in grammar["asserts"].finditer(text, trigger.end())
            if (before := text[trigger.end() : cue.start()].split()) and not grammar["continues"].fullmatch(before[-1])
        )
        stretches.append((trigger.start(), next(ends, len(text))))
    for trigger in grammar["negates_last"].finditer(text):
        start = trigger.start()
        for _, first, last in sorted((each for each in mentions if each[2] <= start), key=lambda each: -each[2]):
            if start == trigger.start() or last > start or text[last:start].strip() in ("", "and", "or"):
                start = min(start, first)
        stretches.append((start, trigger.end()))
    hedged = {match.start() - 1 for match in grammar["asserts_last"].finditer(statement)}
    standing = [
        each for each in mentions if each[2] in hedged or not any(start < each[2] <= end for start, end in stretches)
    ]
    for start, end in [*stretches, *(match.span() for match in grammar["normal"].finditer(text))]:
        text = text[:start] + " " * (end - start) + text[end:]
    return standing, text


def _sizes_mm(text: str, mentions: list[tuple[str, int, int]]) -> dict[int, float]:
    """By where the measured mention starts. A size goes with the nearest mention that can have one."""
    sizes: dict[int, float] = {}
    measurable = [each for each in mentions if each[0] in _rules()["measured"]]
    for match in _SIZE.finditer(text) if measurable else ():
        is_afterwards = bool(re.search(r"measur\w*(?: \w+){0,3} $", text[: match.start()]))
        _, start, _ = min(
            measurable,
            key=lambda each: (
                match.start() - each[2] if each[2] <= match.start() else each[1] - match.end() + 999 * is_afterwards
            ),
        )
        largest = max(map(float, re.findall(_DECIMAL, match[1]))) * (10 if match[2].startswith("c") else 1)
        sizes.setdefault(start, largest)  # A later one is often the earlier scan's.
    return sizes


def _in_statement(statement: str) -> Iterator[Finding]:
    rules = _rules()
    matches = [
        (label, *match.span()) for label, pattern in rules["findings"].items() for match in pattern.finditer(statement)
    ]
    mentions, text = _without_negated(statement, matches)
    places = [name for name, pattern in rules["locations"].items() if pattern.search(text)]
    places += [implied for name in places for implied in rules["implies"].get(name, ())]
    sizes = _sizes_mm(text, mentions)
    for label, start, _ in mentions:
        size_mm = sizes.get(start)
        is_large = (size_mm or 0) > _LARGE_MM
        organ = [name for name, labels in rules["organs"].items() if label in labels]
        labels = [label] * (label not in rules["only_if_large"]) + [rules["if_large"].get(label)] * is_large
        yield from (Finding(each, tuple(dict.fromkeys(places + organ)), size_mm) for each in labels if each)


def find_findings(report: str) -> list[Finding]:
    """What is hedged counts. What is normal, negated, resolved or removed does not."""
    return list(dict.fromkeys(finding for each in _statements(_normalised(report)) for finding in _in_statement(each)))
