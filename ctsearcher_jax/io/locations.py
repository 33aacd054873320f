"""Where an input lies: on a disk, in a bucket, or in a zip file."""

import contextlib
import os
import pathlib
import tempfile
import zipfile
from collections.abc import Iterator

from etils.epath import Path

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.files import PathLike

Location = Path | zipfile.Path


def location(path: PathLike | Location) -> Location:
    return path if isinstance(path, zipfile.Path) else Path(path).expanduser()


def parent_of(path: Location) -> Location:
    return path.parent  # pyright: ignore[reportReturnType]


def is_zip(path: Location) -> bool:
    return isinstance(path, Path) and path.suffix.lower() == ".zip"


def _zip_root(path: Path) -> zipfile.Path:
    try:
        archive = zipfile.ZipFile(path.open("rb") if "://" in str(path) else os.fspath(path))
    except zipfile.BadZipFile:
        raise InputError(f"{path} is not a whole zip file. Download it again, or unzip it if it is in parts.") from None
    for member in archive.infolist():
        name = pathlib.PureWindowsPath(member.filename)  # It takes both kinds of slash.
        if name.anchor or ".." in name.parts:
            raise InputError(f"{path} holds {member.filename!r}, which points outside its folder. Get another copy.")
        if member.flag_bits & 1:
            raise InputError(f"{path} has a password. Unzip it first.")
    return zipfile.Path(archive)


def entries(folder: Location) -> list[Location]:
    """What a folder or a zip file holds, without hidden files."""
    listed = _zip_root(folder).iterdir() if isinstance(folder, Path) and is_zip(folder) else folder.iterdir()
    return sorted((each for each in listed if not each.name.startswith((".", "__MACOSX"))), key=str)


def size_of(path: Location) -> int:
    return path.root.getinfo(path.at).file_size if isinstance(path, zipfile.Path) else path.stat().length  # pyright: ignore[reportAttributeAccessIssue]


def stamps(path: Location) -> list[tuple[str, int, int]]:
    """What tells, without reading them, that a file or a folder's files have changed."""
    if path.is_dir():
        return [stamp for each in entries(path) for stamp in stamps(each)]
    version = path.root.getinfo(path.at).CRC if isinstance(path, zipfile.Path) else path.stat().mtime  # pyright: ignore[reportAttributeAccessIssue]
    return [(path.name, size_of(path), version)]


@contextlib.contextmanager
def on_disk(path: Location) -> Iterator[str]:
    """For libraries that open files by name."""
    if isinstance(path, Path) and "://" not in str(path):
        yield os.fspath(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = pathlib.Path(folder) / f"copy{path.suffix}"
        copy.write_bytes(path.read_bytes())
        yield os.fspath(copy)
