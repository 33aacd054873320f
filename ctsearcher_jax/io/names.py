"""How a volume's name links its file, its scanpaths and its recording."""

import re

_VOLUME_SUFFIX = re.compile(r"\.(nii|nii\.gz|nrrd|nhdr|mh[ad]|dcm|zip|jpe?g|png)$", re.IGNORECASE)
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


def is_volume_file(file_name: str) -> bool:
    return bool(_VOLUME_SUFFIX.search(file_name))
