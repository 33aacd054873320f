"""Between text and token ids. Padding is -1, which no vocabulary has."""

import dataclasses
import json
import re
from collections.abc import Iterable, Sequence

import numpy as np
import tokenizers
from etils.epath import Path
from jaxtyping import Int
from tokenizers import Tokenizer

from ctsearcher_jax import files
from ctsearcher_jax.config import RANDOM_WEIGHTS, ModelConfig
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.models import weights
from ctsearcher_jax.models.base import Vocabulary

PADDING = -1
START, END, UNKNOWN = "[DEC]", "[SEP]", "[UNK]"
_MAX_OWN_WORDS = 10_000


def published(source: str) -> Tokenizer:
    tokenizer = Tokenizer.from_str(weights.find_beside(source, "tokenizer.json").read_text())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def of_words_in(texts: Iterable[str]) -> Tokenizer:
    """For a network without pretrained weights, which would learn nothing of any other word."""
    tokenizer = Tokenizer(tokenizers.models.WordLevel(unk_token=UNKNOWN))
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer(lowercase=True)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    trainer = tokenizers.trainers.WordLevelTrainer(
        vocab_size=_MAX_OWN_WORDS, special_tokens=[UNKNOWN, START, END], show_progress=False
    )
    tokenizer.train_from_iterator(sorted(set(texts)), trainer)
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        f"{START} $A {END}", special_tokens=[(START, 1), (END, 2)]
    )
    return tokenizer


def _id_of(tokenizer: Tokenizer, token: str) -> int:
    if (found := tokenizer.token_to_id(token)) is None:
        raise InputError(f"the language decoder's vocabulary has no {token}. Take its weights from a BLIP or a BERT.")
    return found


def _rows(ids: Iterable[list[int]], length: int) -> Int[np.ndarray, "texts length"]:
    return np.array([row[:length] + [PADDING] * (length - len(row)) for row in ids], np.int32).reshape(-1, length)


def padded_ids(tokenizer: Tokenizer, texts: Sequence[str], length: int) -> Int[np.ndarray, "texts length"]:
    """A long text loses its middle, since a prompt ends with its answer."""
    rows = (each.ids for each in tokenizer.encode_batch(list(texts)))
    return _rows(
        (row if len(row) <= length else row[: length - length // 4] + row[len(row) - length // 4 :] for row in rows),
        length,
    )


@dataclasses.dataclass(frozen=True)
class Tokenizers:
    """They are stored with the model."""

    task: Tokenizer | None = None
    sentence: Tokenizer | None = None

    def completed(self, config: ModelConfig, prompts: Iterable[str], sentences: Iterable[str]) -> "Tokenizers":
        """With those that the model needs and that are missing here."""

        def chosen(source: str, texts: Iterable[str]) -> Tokenizer:
            with located(source):
                return of_words_in(texts) if source == RANDOM_WEIGHTS else published(source)

        sentence = self.sentence
        if sentence is None and config.language.enabled:
            sentence = chosen(config.language.weights, sentences)
            sentence.add_special_tokens([START] if config.language.weights == RANDOM_WEIGHTS else [START, "[ENC]"])
        return Tokenizers(self.task or (config.task_encoder and chosen(config.task_encoder.weights, prompts)), sentence)

    def save(self, folder: Path) -> None:
        for name, tokenizer in vars(self).items():
            if tokenizer is not None:
                files.write_text(folder / f"{name}_tokenizer.json", tokenizer.to_str())

    @classmethod
    def load(cls, folder: Path, config: ModelConfig) -> "Tokenizers":
        def read(name: str) -> Tokenizer:
            path = folder / f"{name}_tokenizer.json"
            return Tokenizer.from_str(json.dumps(files.read_json(path)))

        return cls(config.task_encoder and read("task"), read("sentence") if config.language.enabled else None)

    @property
    def vocabulary(self) -> Vocabulary:
        sizes = Vocabulary(self.task.get_vocab_size()) if self.task else Vocabulary()
        if (words := self.sentence) is None:
            return sizes
        return Vocabulary(sizes.task_words, words.get_vocab_size(), _id_of(words, START), _id_of(words, END))

    def sentence_ids(self, sentences: Sequence[str], length: int) -> Int[np.ndarray, "sentences length"]:
        """All padding for no sentence. One that is cut has no end, so that the model does not learn to break off."""
        assert self.sentence is not None
        start, end = _id_of(self.sentence, START), _id_of(self.sentence, END)
        encoded = (self.sentence.encode(each, add_special_tokens=False).ids for each in sentences)
        return _rows((ids and [start, *ids, end] for ids in encoded), length)

    def sentences(self, ids: Int[np.ndarray, "sentences length"]) -> list[str]:
        assert self.sentence is not None
        texts = self.sentence.decode_batch([row[row != PADDING].tolist() for row in ids])
        joined = (re.sub(r" ([.,;:!?%)])|(\() | (['/-]) |(?<=\d)(\.) (?=\d)", r"\1\2\3\4", text) for text in texts)
        return [text[:1].upper() + text[1:] for text in joined]
