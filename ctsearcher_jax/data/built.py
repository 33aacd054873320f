"""Recognises a folder of built datasets, without importing TFDS."""

from etils.epath import Path


def built_names(folder: Path) -> list[str]:
    """Such as "ct_scan_gaze/simplified". TFDS writes to a folder named incomplete.* until it is done."""
    infos = (
        path
        for name in ("*", "ct_scan_gaze*/*", "coco_search18/*")
        for path in folder.glob(f"{name}/*/dataset_info.json")
    )
    return sorted({str(path.parent.parent.relative_to(folder)) for path in infos if path.parent.name[0].isdigit()})
