"""Downloads from the Hugging Face hub, each made once."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from etils.epath import Path

from ctsearcher_jax.errors import InputError

_NAME = re.compile(r"(datasets/)?[\w-][\w.-]*/[\w.-]+")


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


@contextlib.contextmanager
def _fetching(what: str) -> Iterator[Any]:
    import huggingface_hub  # Slow to import.

    try:
        yield huggingface_hub
    except Exception as error:  # Its HTTP client, and so its errors, differ between releases.
        cause = str(error).splitlines()[0]
        raise InputError(
            f"could not fetch {what} from the Hugging Face hub ({cause}). Download it, and give its path."
        ) from None


def fetch_file(repository: str, name: str) -> Path:
    kind = {"repo_type": "dataset"} if repository.count("/") > 1 else {}
    with _fetching(name) as client:
        return Path(client.hf_hub_download(repository.removeprefix("datasets/" * bool(kind)), name, **kind))


def fetch_folder(repository: str, names: Sequence[str]) -> Path:
    """With those of the files that the repository has."""
    with _fetching("it") as client:
        return Path(client.snapshot_download(repository, allow_patterns=list(names)))
