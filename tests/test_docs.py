"""The manual's examples. Those that need only generated files are run, and every other command is parsed."""

import argparse
import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import ctsearcher

from ctsearcher_jax import cli, main, read_scanpaths, settings
from ctsearcher_jax.io import write_scanpaths

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
# They need a recording, a download or long training. Their own tests run them.
ONLY_PARSED = re.compile(r"capture|annotate|features|xray|expla(in|nations)|spotlight")


def blocks(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [(page.name, block) for page in PAGES for block in pattern.findall(page.read_text())]


def commands(start):
    lines = (line for _, block in blocks("sh") for line in block.replace("\\\n", " ").splitlines())
    found = (re.search(rf"(?:^|\s){start} ([^'#]*)", line) for line in lines)
    return [shlex.split(match[1]) for match in found if match]


@pytest.fixture
def users_folder(tiny_run, release, tmp_path, monkeypatch):
    """With the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_run / "model", "runs/demo/model")
    scanpaths = read_scanpaths(release / "mds_report.json")
    for folder in ("cts", "my_volumes"):
        shutil.copytree(release / "cts", folder)
    for copy in ("chest.nii.gz", "cts/chest.nii.gz"):
        shutil.copy(release / "cts" / f"{scanpaths[0].name}.nii.gz", copy)
    write_scanpaths("gaze.csv", scanpaths)
    for name in ("truth", "predicted", "readers", "model"):
        write_scanpaths(
            f"{name}.csv", [type(each)(each.fixations, None, "chest", each.subject) for each in scanpaths[:2]]
        )
    return tmp_path


def test_the_python_examples_run(users_folder, capsys):
    examples = [block for page, block in blocks("python") if page != "new-model.md"]
    for example in examples:
        exec(example, {})
        assert "print(" not in example or capsys.readouterr().out
    assert len(examples) >= 5


def test_the_commands_run(users_folder):
    ran = set()
    for words in commands("ctsearcher"):
        cli.parser().parse_args(words)
        if not ONLY_PARSED.search(" ".join(words)) and words[:2] != ["audit", "my_data"]:
            assert any(ctsearcher(*words, "--overwrite"))
            ran.add(words[0])
    assert ran >= {"predict", "score", "behaviour", "view", "audit", "build", "export", "convert"}


def test_the_training_commands_name_real_presets_and_settings(tiny_run):
    found = [words for words in commands("python -m ctsearcher_jax.main") if words[1] != "spotlight.py"]
    for words in found:
        overrides = main.overrides_in(re.sub(r"--workdir \S+", "", " ".join(words[2:])).split())
        overrides |= {"start_from": str(tiny_run)} if "start_from" in overrides else {}
        is_sweep = hasattr(settings.load_preset(words[1]), "get_sweep")
        assert (settings.load_sweep if is_sweep else settings.load_config)(words[1], overrides)
    assert len(found) > 10


def test_every_commands_help_has_an_example_that_parses():
    parser = cli.parser()
    (choices,) = (action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    for name, command in choices.items():
        example = command.epilog.replace("\\\n", " ").split("ctsearcher ")[1]
        assert parser.parse_args(shlex.split(example)).command == name


def test_links_lead_somewhere():
    def anchors(page):
        return {
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"(?m)^#+ (.*)", page.read_text())
        }

    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {file}#{anchor}"
