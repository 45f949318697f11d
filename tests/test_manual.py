"""The manual's examples run, in order on each page, and its links lead somewhere."""

import doctest
import importlib
import inspect
import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import synthetic
from dicom_phantoms import write_series, write_study
from phantoms import ellipsoid, saved

import glandfit
from glandfit.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """All that the examples name."""
    root, (scan, mask) = tmp_path_factory.mktemp("manual"), synthetic.pair()
    rows = ["case,image,mask,site,age"]
    for seed in range(8):
        image, gland = synthetic.pair(seed)
        saved(image, root / "scans" / f"{seed}.nii.gz")
        for folder in ("masks", "predictions", "references"):
            saved(gland, root / folder / f"{seed}.nii.gz")
        rows.append(
            f"{seed},scans/{seed}.nii.gz,masks/{seed}.nii.gz,{'AB'[seed % 2]},{50 + 3 * seed}"
        )
    for name in ("cases.csv", "cohort.csv"):
        (root / name).write_text("\n".join(rows))
    saved(scan, root / "scan.nii.gz")
    saved(mask, root / "mask.nii.gz")
    saved(mask, root / "reference.nii.gz")
    saved(ellipsoid(scan.grid, (6, 6, 6)), root / "lesion.nii.gz")
    saved(ellipsoid(scan.grid, (2.5, 2.5, 18), (0, -8, 0)), root / "urethra.nii.gz")
    saved(ellipsoid(scan.grid, (14, 9, 30), (0, 30, 0)), root / "rectum.nii.gz")
    front = scan.grid.points()[..., 1] < mask.centroid[1] + 6
    saved(mask.with_array(mask.array * (1 + front).astype("u1")), root / "zones.nii.gz")
    used = np.flatnonzero(mask.array.any((1, 2)))
    redrawn = mask.array & np.isin(range(len(mask.array)), used[[1, -2]])[:, None, None]
    saved(mask.with_array(redrawn), root / "redrawn.nii.gz")
    inside = mask.grid.to_points(np.argwhere(mask.array))
    clicks = [inside[inside[:, axis].argmax()] for axis in (0, 1)]
    (root / "clicks.csv").write_text("x,y,z\n" + "\n".join(f"{x},{y},{z}" for x, y, z in clicks))

    (root / "patients.csv").write_text(
        "case,image,lesion,PSA (ng/ml),age\nP001,study,lesion.nii.gz,6.2,67"
    )
    study = write_study(root / "study", scan)
    shutil.make_archive(root / "study", "zip", study)
    series = glandfit.read_scan(study).dicom
    gland = mask.resampled(series.volume.grid, nearest=True)
    structures = {"Prostate": gland, "Bladder": ellipsoid(gland.grid, (12, 12, 9))}
    drawn = [glandfit.Structure(*each) for each in structures.items()]
    glandfit.convert(drawn, root / "edited_rtstruct.dcm", like=study)
    grid = glandfit.Grid(mask.grid.shape, mask.grid.origin + 200, mask.grid.steps)
    other = write_series(root / "us", glandfit.Volume(scan.array, grid), patient="on ultrasound")
    glandfit.convert(
        glandfit.Volume(mask.array, grid),
        root / "ultrasound_rtstruct.dcm",
        like=other,
        name="Prostate",
    )
    return root


def run(words, cli):
    """Services and a cluster have tests of their own, so their options are only parsed here."""
    if words[0] in ("listen", "edit") or "--scheduler" in words:
        main.get_command(None, words[0]).make_context(words[0], words[1:])
        return
    if words[0] == "commission":
        words += ["--only", "refusals"]
    if words[0] == "train" and "aam" not in words:
        words += ["--steps", "1"] if find_spec("torch") else ["--method", "aam"]
    done = cli(*words)
    assert done.exit_code == 0, (words, done.output)


@pages
def test_the_examples_run(page, files, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    names = {"glandfit": glandfit}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.S):
        if language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("glandfit "):
                    run(shlex.split(line, comments=True)[1:], cli)
        elif "SLURMCluster" not in code:
            shutil.rmtree("out", ignore_errors=True)
            exec(code, names)


def modules_with_examples():
    root = Path(glandfit.__file__).parent
    paths = [path for path in sorted(root.rglob("*.py")) if ">>> " in path.read_text("utf-8")]
    parts = (path.relative_to(root.parent).with_suffix("").parts for path in paths)
    return [".".join(each).removesuffix(".__init__") for each in parts]


@pytest.mark.parametrize("name", modules_with_examples())
def test_the_docstrings_examples_run(name, files, tmp_path, monkeypatch):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    names = {"glandfit": glandfit, "np": np, "Path": Path}
    found = doctest.DocTestFinder().find(importlib.import_module(name), extraglobs=names)
    for number, each in enumerate(each for each in found if each.examples):
        monkeypatch.chdir(shutil.copytree(files, tmp_path / str(number)))
        assert not runner.run(each).failed


@pytest.mark.parametrize("name", sorted(set(glandfit.__all__) - {"__version__"}))
def test_each_public_name_is_documented(name):
    thing = getattr(glandfit, name)
    text = thing.__doc__
    assert ">>> " in text
    if not isinstance(thing, type):
        described = text.partition("Args:")[2]
        assert [each for each in inspect.signature(thing).parameters if each not in described] == []
        assert "Returns:" in text and "Raises:" in text


@pages
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_python_page_names_all_that_is_public():
    text = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert [name for name in glandfit.__all__ if name not in text] == []
