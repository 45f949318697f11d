import json

import numpy as np
import pytest
import SimpleITK as sitk
import trimesh
from dicom_phantoms import noise, tilted_grid, write_series
from medial_phantoms import GRID, gland, lumpy
from phantoms import saved

import glandfit
from glandfit.errors import InputError
from glandfit.geometry import Grid, Structure, Surface, Volume
from glandfit.geometry.contours import trace
from glandfit.io.dicom.write_rtstruct import encode_rtstruct
from glandfit.io.meshes import encode_surface
from glandfit.io.read import read_scan
from glandfit.io.tables import encode_table
from glandfit.measures.overlap import dice
from glandfit.medial import legality_of, surface_of

SURFACE = Surface.from_level(Volume(-lumpy(GRID.points()), GRID), -1)
OUTLINES = SURFACE.vertices[(np.abs(SURFACE.vertices - GRID.centre)[:, [0, 2]] < 1.3).any(1)]


def result_in(folder):
    return json.loads((folder / "result.json").read_text())


def point_table(path, points):
    path.write_bytes(encode_table(dict(zip("xyz", row, strict=True)) for row in points.tolist()))
    return path


def test_fit_writes_files_that_agree_with_each_other(cli, tmp_path):
    source, out = saved(gland(), tmp_path / "in.nii.gz"), tmp_path / "out"
    run = cli("shape", "fit", source, "-o", out, "--json")
    result = result_in(out)
    assert run.exit_code == 0 and json.loads(run.stdout) == result
    assert (result["verdict"], result["legal"], result["notes"]) == ("pass", True, [])
    given, made = (
        sitk.ReadImage(str(path), sitk.sitkUInt8) for path in (source, out / "mask.nii.gz")
    )
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(given, made)
    assert overlap.GetDiceCoefficient() == pytest.approx(result["dice"], abs=1e-4)
    mesh = trimesh.load_mesh(out / "surface.stl")
    assert mesh.is_watertight and mesh.volume / 1000 == pytest.approx(result["volume_ml"], rel=1e-4)

    atoms = json.loads((out / "medial.json").read_text())["atoms"]
    ends = [
        np.add(atom["centre_mm"], atom[key]) for atom in atoms for key in atom if "spoke" in key
    ]
    assert len(ends) == 44
    assert np.linalg.norm(mesh.vertices[:, None] - ends, axis=-1).min(0).max() < 1e-3
    stored = surface_of(glandfit.read_figure(out / "medial.json"))
    assert stored.volume_ml == pytest.approx(result["volume_ml"], rel=1e-4)


def test_islands_holes_and_a_skipped_slice_are_cleaned_and_reported():
    array = gland().array.copy()
    array[1:3, 1:4, 1:4], array[18, 22:25, 24:27], array[13] = True, False, False
    result = glandfit.fit_shape(Volume(array, GRID))
    assert all(word in " ".join(result.notes) for word in ("island", "holes", "skipped slice"))
    assert dice(result.mask, gland()) > 0.97


def test_meshes_tables_and_markups_are_fitted(tmp_path):
    like = saved(gland(), tmp_path / "scan.nii.gz")
    (tmp_path / "gland.stl").write_bytes(encode_surface(SURFACE))
    controls = [{"position": each} for each in (OUTLINES * (-1, -1, 1)).tolist()]
    markups = {"markups": [{"coordinateSystem": "RAS", "controlPoints": controls}]}
    (tmp_path / "gland.mrk.json").write_text(json.dumps(markups))
    point_table(tmp_path / "gland.csv", OUTLINES)
    for suffix, least in ((".stl", 0.98), (".csv", 0.92), (".mrk.json", 0.92)):
        result = glandfit.fit_shape(tmp_path / f"gland{suffix}", like=like)
        assert result.verdict == "pass" and dice(result.mask, gland()) > least


def test_a_structure_set_of_crossing_outlines_is_fitted(tmp_path):
    turn = np.linspace(0, 2 * np.pi, 40, endpoint=False)[:, None]
    rings = [np.cos(turn) * (0, 17, 0) + np.sin(turn) * axis for axis in ((24, 0, 0), (0, 0, 21))]
    folder = write_series(tmp_path / "scan", noise(tilted_grid((3, 8, 8))))
    series = read_scan(folder, any_series=True).dicom
    (tmp_path / "rs.dcm").write_bytes(
        encode_rtstruct(series, [Structure("Prostate", contours=rings)])
    )
    result = glandfit.fit_shape(tmp_path / "rs.dcm")
    assert result.dice is None and result.distance_mm < 0.3
    assert result.volume_ml == pytest.approx(4 / 3 * np.pi * 17 * 24 * 21 / 1000, rel=0.1)


def test_doubtful_input_asks_for_review():
    flat = OUTLINES[np.abs(OUTLINES[:, 2] - GRID.centre[2]) < 1.3]
    for source, words in (
        (flat, "one plane"),
        (np.vstack([OUTLINES, GRID.centre]), "1 of the points"),
        (gland(GRID.window((12, 0, 0), GRID.shape)), "cut off"),
    ):
        result = glandfit.fit_shape(source)
        assert result.verdict == "review" and words in " ".join(result.reasons)


def test_a_prior_and_a_lattice(cli, tmp_path):
    first = glandfit.fit_shape(gland())
    first.save(tmp_path / "first")
    prior = tmp_path / "first" / "medial.json"
    assert dice(glandfit.fit_shape(OUTLINES[::12], prior=prior, like=gland()).mask, gland()) > 0.97
    other = glandfit.fit_shape(gland(), lattice="3x4")
    assert len(other.figure.radii) == 12 and other.dice > 0.97
    with pytest.raises(InputError, match="different lattices"):
        glandfit.fit_shape(gland(), lattice="3x4", prior=prior)
    document = json.loads(prior.read_text())
    for change, words in (({"format_version": 2}, "later"), ({"rows": 5}, "damaged")):
        (tmp_path / "bad.json").write_text(json.dumps(document | change))
        with pytest.raises(InputError, match=words):
            glandfit.read_figure(tmp_path / "bad.json")


def test_refusals_name_the_cause_and_write_nothing(cli, tmp_path):
    good = saved(gland(), tmp_path / "good.nii.gz")
    empty = saved(Volume(np.zeros(GRID.shape, bool), GRID), tmp_path / "empty.nii.gz")
    thin = saved(
        Volume(gland().array & (np.arange(30) == 15)[:, None, None], GRID), tmp_path / "a.nrrd"
    )
    for words, arguments in (
        ("is empty", ["fit", empty]),
        ("single slice", ["fit", thin]),
        ("millimetres", ["fit", point_table(tmp_path / "metres.csv", OUTLINES / 1000)]),
        ("not a lattice", ["fit", good, "--lattice", "big"]),
        ("not a glandfit model", ["fit", good, "--model", good]),
        ("deviations", ["show", "-k", "0"]),
        ("samples", ["sample", "-n", "1000000"]),
    ):
        run = cli("shape", *arguments, "-o", tmp_path / "out")
        assert run.exit_code == 2 and words in run.stderr
        assert not (tmp_path / "out").exists()


def test_show_puts_each_mode_either_side_of_the_mean(cli, tmp_path):
    assert "cumulative" in cli("shape", "show").stdout
    assert cli("shape", "show", "-o", tmp_path, "--modes", 2, "-k", "1,5").exit_code == 0
    model = glandfit.load_shape_model()
    for side, expected in (("minus", -1.5), ("plus", 1.5)):
        scores = model.scores(glandfit.read_figure(tmp_path / "modes" / f"mode2_{side}.json"))
        assert np.allclose(scores[:3], [0, expected, 0], atol=0.1)
    assert "+1.5 SD" in (tmp_path / "report.html").read_text("utf-8")


def test_samples_are_legal_seeded_and_form_a_cohort(cli, tmp_path):
    from glandfit.cohort.discovery import read_cohort

    assert cli("shape", "sample", "-o", tmp_path, "-n", 3, "--seed", 4).exit_code == 0
    again, other = (glandfit.sample_shapes(count=3, seed=seed) for seed in (4, 5))
    assert not np.allclose(again.scores, other.scores)
    for case, figure in zip(read_cohort(tmp_path, "masks"), again.figures, strict=True):
        stored = glandfit.read_figure(case.mask.with_name("medial.json"))
        assert np.allclose(stored.ends, figure.ends, atol=1e-4) and legality_of(stored).legal
        volume_ml = glandfit.read_mask(case.mask).volume_ml
        assert volume_ml == pytest.approx(surface_of(figure).volume_ml, rel=0.01)


@pytest.mark.parametrize("scale", [0.1, 10])
def test_a_gland_in_other_units_is_for_review(scale):
    grid = Grid(GRID.shape, GRID.origin, GRID.steps * scale)
    assert "in millimetres" in glandfit.fit_shape(Volume(gland().array, grid)).reasons[0]


def test_a_prior_stays_where_a_few_redrawn_slices_say_nothing(tmp_path):
    prior, wider = glandfit.fit_shape(gland()), gland(radii=(28, 19, 21))
    painted = Volume(wider.array & np.isin(np.arange(30), (19, 20))[:, None, None], GRID)
    rings = [ring for each in trace(painted).values() for ring in each]
    apex = prior.surface.vertices[:, 2] < GRID.centre[2] - 15
    for source in (np.concatenate(rings), painted, Structure("Prostate", contours=rings)):
        result = glandfit.fit_shape(source, prior=prior.figure, like=gland())
        moves = np.linalg.norm(result.surface.vertices - prior.surface.vertices, axis=1)
        assert moves[apex].max() < 0.3
        assert result.distance_mm < 0.6 and result.verdict == "pass"


def test_vertex_i_of_the_ply_is_the_same_place_in_every_fit(tmp_path):
    meshes = []
    for name, mask in (("a", gland()), ("b", gland(radii=(26, 17, 22)))):
        folder = glandfit.fit_shape(mask).save(tmp_path / name)
        meshes.append(trimesh.load_mesh(folder / "surface.ply", process=False))
    assert np.array_equal(meshes[0].faces, meshes[1].faces)
    stretched = GRID.centre + (meshes[0].vertices - GRID.centre) * (26 / 24, 1, 22 / 21)
    assert np.linalg.norm(meshes[1].vertices - stretched, axis=1).mean() < 1


def test_labels_name_a_bare_map_and_a_dropped_part_is_for_review(tmp_path):
    array = gland().array.astype(np.uint8)
    array[1:5, 1:12, 1:12] = 2
    path = saved(Volume(array, GRID), tmp_path / "map.nii.gz")
    with pytest.raises(InputError, match="several labels"):
        glandfit.fit_shape(path)
    assert glandfit.fit_shape(path, labels="1=Prostate,2=Lesion").verdict == "pass"
    assert "one solid" in glandfit.fit_shape(path, structure="1,2").reasons[0]
