"""What an L1 regression head would score on OSIE if it were perfect: each step's median over an image's own viewers.

python benchmarks/regression_ceiling.py OSIE/data
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from ctsearcher_jax import Scanpath, cli, read_scanpaths
from ctsearcher_jax.io import write_scanpaths
from ctsearcher_jax.scanpath import by_name

fixations = f"{sys.argv[1]}/eye/fixations.mat"
viewings, medians = by_name(read_scanpaths(fixations)), []
for name in (Path(each).stem for each in json.loads(Path(sys.argv[1], "split.json").read_text())["test"]):
    steps = range(int(np.median(list(map(len, viewings[name])))))
    rows = [np.median([each.fixations[step] for each in viewings[name] if len(each) > step], axis=0) for step in steps]
    medians.append(Scanpath(np.array(rows), None, name, "median"))
with tempfile.TemporaryDirectory() as folder:
    write_scanpaths(table := f"{folder}/medians.csv", medians)
    cli.main(
        ["score", fixations, table, "--shape=800,600,1", "--protocol=gazexplain", "--metrics=scanmatch_duration,cc"]
    )
