"""How a volume's name links its file, its scanpaths and its recording."""

import re

from etils.epath import Path

from ctsearcher_jax.errors import InputError

_VOLUME_SUFFIX = re.compile(r"\.(nii|nii\.gz|jpe?g|png)$", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")
_RELEASE_NAME = re.compile(r"(\d+)_\d+_\d+")


def volume_name(file_name: str) -> str:
    return _VOLUME_SUFFIX.sub("", file_name.strip())


def subject_name(text: str) -> str:
    """Spreadsheets and data frames turn reader 1 into 1.0."""
    match = _WHOLE_NUMBER.fullmatch(text.strip())
    return match[1] if match else text.strip()


def recording_of(name: str) -> str:
    """In CT-ScanGaze, 3_5_194 is from recording 3. Any other volume is a recording of its own."""
    match = _RELEASE_NAME.fullmatch(name)
    return match[1] if match else name


def volume_files(folder: Path) -> dict[str, Path]:
    """The volumes in a folder, by name. Looking names up here keeps them from pointing outside it."""
    if not folder.is_dir():
        raise InputError(f"the folder {folder} does not exist")
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if _VOLUME_SUFFIX.search(path.name) and files.setdefault(volume_name(path.name), path) != path:
            raise InputError(f"{files[volume_name(path.name)]} and {path} have the same name. Keep one.")
    return files
