"""Outputs that appear whole or not at all."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import filelock
from etils.epath import Path

from ctsearcher_jax.errors import InputError, abridged

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the place in an error, which the system does not do for a full disk."""
    try:
        yield
    except OSError as error:
        raise OSError(f"could not write {path}: {error.strerror or error}") from error


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a temporary name with the same suffix, and renames it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        with writing(path):
            yield partial
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None


def refuse_existing(paths: Iterable[Path]) -> None:
    if existing := [path for path in paths if path.exists()]:
        raise InputError(f"would overwrite {abridged(existing)}. Choose another place, or pass --overwrite.")


def digest(*parts: Any) -> str:
    """A short hash of byte buffers and JSON values."""
    hasher = hashlib.sha256()
    for part in parts:
        is_buffer = isinstance(part, bytes | memoryview)
        hasher.update(part if is_buffer else json.dumps(part, sort_keys=True).encode())
    return hasher.hexdigest()[:24]


@contextlib.contextmanager
def exclusive(folder: Path, wait: bool = False) -> Iterator[None]:
    """Keeps other processes out of a local folder. The lock ends with the process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    if "://" in str(folder):
        yield
        return
    try:
        lock = filelock.FileLock(os.fspath(folder / ".lock")).acquire(timeout=-1 if wait else 0)
    except filelock.Timeout:
        raise InputError(f"another run is using {folder}. Wait for it, or choose another --workdir.") from None
    with lock:
        yield
