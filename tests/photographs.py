"""Generated files in the layout of GazeXplain's download: coloured squares, and sentences that name the colour."""

import json

import numpy as np
from PIL import Image

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 60), "blue": (40, 60, 230), "yellow": (230, 220, 40)}
SPLITS = ["train", "train", "train", "validation", "test", "test"]


def _viewings(rng, image, frame, subjects):
    """Each starts at the centre, then looks at some of the four quarters."""
    names = rng.permutation(list(COLOURS)).reshape(2, 2)
    pixels = np.array([[COLOURS[name] for name in row] for row in names]).repeat(20, 0).repeat(32, 1)
    image.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((pixels + rng.integers(0, 20, pixels.shape)).astype(np.uint8)).save(image)
    for subject in subjects:
        shares = np.vstack([(0.51, 0.51), rng.choice([0.25, 0.75], (rng.integers(3, 6), 2))])
        (x, y), durations = (shares * frame).T.tolist(), rng.integers(100, 400, len(shares)).tolist()
        said = [f"There is a {names[int(2 * down), int(2 * across)]} square. It is flat." for across, down in shares]
        yield {"subject": subject, "X": x, "Y": y, "T": durations, "length": len(x)}, said


def _write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(records))


def write_download(root):
    rng = np.random.default_rng(0)
    records, explanations = [], []
    for number, split in enumerate(SPLITS):
        name = f"{1001 + number}.jpg"
        for fields, said in _viewings(rng, root / "OSIE/stimuli" / name, (800, 600), (0, 1)):
            records.append(fields | {"name": name, "split": split})
            explanations.append({"name": name, "subject": fields["subject"], "explanation": said})
    _write(root / "OSIE/processed/fixations.json", records)
    _write(root / "OSIE/processed/explanation.json", explanations)

    records, explanations = [], []
    for number, split in enumerate([*SPLITS, "train"]):
        image = f"23{min(number, 5)}.jpg"  # The last question is about a test image.
        viewings = _viewings(rng, root / "AiR/stimuli" / image, (500, 375), ("AB", "CD", "EF"))
        for (fields, said), answer in zip(viewings, ("left", "right", "faild"), strict=True):
            ends = np.cumsum(durations := fields.pop("T"))
            fields |= {"T_start": (ends - durations).tolist(), "T_end": ends.tolist(), "width": 500, "height": 375}
            fields |= {"question": "Where is the red square?", "subject_answer": answer, "answer": "left"}
            records.append(fields | {"question_id": f"0{number}", "image_id": image, "split": split})
            explanations.append({"question_id": f"0{number}", "subject": fields["subject"], "explanation": said})
    for split in set(SPLITS):
        _write(
            root / f"AiR/processed_data/AiR_fixations_{split}.json",
            [each for each in records if each["split"] == split],
        )
    _write(root / "AiR/processed_data/explanation.json", explanations)

    for part, frame in (("TP", (512, 320)), ("TA", (1680, 1050))):
        files, explanations = {}, []
        for number, split in enumerate(SPLITS):
            name, task = f"{part}{number:06}.jpg", "stop sign"
            for fields, said in _viewings(rng, root / f"COCO/{part}/images" / task / name, frame, (1, 2)):
                fields |= {"name": name, "task": task, "bbox": [0, 0, frame[0] / 2 - 30, frame[1] / 2 - 30]}
                fields |= {"correct": int(fields["subject"] == 1), "fixOnTarget": False}
                file = "trainval" if part == "TA" and split != "test" else split
                files.setdefault(file, []).append(fields | {"split": split.replace("validation", "valid")})
                explanations.append({"name": name, "task": task, "subject": fields["subject"], "explanation": said})
        for file, records in files.items():
            _write(root / f"COCO/{part}/fixations/coco_search18_fixations_{part}_{file}.json", records)
        _write(root / f"COCO/{part}/processed/explanation.json", explanations)
    return root
