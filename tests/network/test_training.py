import numpy as np
import pytest
from phantoms import axial_grid, ellipsoid

from glandfit.errors import InputError
from glandfit.io.archive import encode_archive, read_archive
from glandfit.measures.overlap import dice
from glandfit.network import views
from glandfit.network.encoder import read_encoder
from glandfit.network.model import NetworkModel
from glandfit.network.task import Labelled, Task

torch = pytest.importorskip("torch")

from safetensors.torch import save_file  # noqa: E402

from glandfit.network import examples, training  # noqa: E402
from glandfit.network.export import from_onnx, to_onnx  # noqa: E402
from glandfit.network.quantisation import quantised  # noqa: E402
from glandfit.network.unet import Encoder, UNet, _pooled  # noqa: E402


def phantom(radii, seed=0):
    mask = ellipsoid(axial_grid((20, 96, 96), (3.5, 1.2, 1.2), tilt=(8, 0, 0)), radii, (6, -4, 2))
    noise = np.random.default_rng(seed).uniform(0, 1, mask.grid.shape)
    return mask.with_array((noise + 1.5 * mask.array).astype(np.float32)), mask


def labelled(scan, mask):
    return Labelled(scan, {"Prostate": mask})


COHORT = [labelled(*phantom((24, 17, 20))), labelled(*phantom((19, 18, 23), 1))], Task()


@pytest.fixture(scope="module")
def trained():
    return training.train(*COHORT, steps=30)


def close_up_dice(model):
    scan, mask = phantom((22, 19, 18), 2)
    grid = views.close_up_grid(scan.grid, mask)
    logits, _ = model.run(views.channels(views.levelled(scan).resampled(grid).array))
    return dice(logits[0] > 0, mask.resampled(grid).array > 0.5)


def test_training_learns_to_outline_an_unseen_phantom(trained):
    assert close_up_dice(trained) > 0.8


def test_fine_tuning_starts_from_the_stored_weights(trained):
    tuned = training.train(*COHORT, steps=2, start=trained)
    assert tuned.graph != trained.graph
    assert tuned.steps == 32
    assert close_up_dice(tuned) > 0.8


def test_onnx_runtime_agrees_with_pytorch_at_any_size(trained):
    slices = np.random.default_rng(0).normal(size=(5, views.CHANNELS, 48, 80)).astype(np.float32)
    with torch.no_grad():
        maps, scores = from_onnx(trained.graph).eval()(torch.from_numpy(slices))
    expected = maps.swapaxes(0, 1), scores
    for ours, theirs in zip(trained.run(slices), expected, strict=True):
        assert np.allclose(ours, theirs, atol=2e-3)


def test_the_integer_network_outlines_as_the_float_one_does(trained):
    assert close_up_dice(quantised(trained, COHORT[0])) == pytest.approx(
        close_up_dice(trained), abs=0.01
    )


def test_pooling_without_gradients_is_pytorchs():
    values = torch.randn(3, 4, 8, 12)
    assert torch.equal(_pooled(values), torch.nn.functional.max_pool2d(values, 3, 2, 1))


def test_a_new_task_keeps_the_outputs_that_the_start_had(trained):
    network = training._adapted(trained, Task("mr", ("Prostate", "Urethra", "Rectum")))
    before = from_onnx(trained.graph).head.weight
    assert torch.equal(network.head.weight[[0, 1, 2, 3, 12, 13, 14, 15]], before)


def test_export_keeps_every_weight():
    network = UNet()
    restored = from_onnx(to_onnx(network)).state_dict()
    for name, weights in network.state_dict().items():
        assert torch.allclose(restored[name], weights, atol=1e-3)


def test_slabs_in_a_batch_do_not_see_each_other():
    network, slices = UNet().eval(), torch.randn(9, views.CHANNELS, 32, 32)
    with torch.no_grad():
        together, _ = network.batch(slices, slabs=2, loose=1)
        assert torch.allclose(together[4:], network(slices[4:8])[0], atol=1e-5)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_STEPS", 2)
    checkpoint, seen = tmp_path / "run.checkpoint", []

    def interrupt(stage, done, total):
        if done == 2:
            raise KeyboardInterrupt

    def run(progress, seed=0):
        return training.train(*COHORT, steps=3, checkpoint=checkpoint, progress=progress, seed=seed)

    with pytest.raises(KeyboardInterrupt):
        run(interrupt)
    resumed = run(lambda stage, done, total: seen.append(done))
    assert seen == [3]
    assert resumed.graph == training.train(*COHORT, steps=3).graph
    with pytest.raises(KeyboardInterrupt):  # Other settings start from the first step.
        run(interrupt, seed=1)


def test_a_foreign_file_is_not_taken_for_a_checkpoint(tmp_path):
    (path := tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="not a checkpoint"):
        training.train(*COHORT, steps=1, checkpoint=path)
    assert path.read_text() == "mine"


def test_warped_masks_stay_on_their_glands():
    _, mask = phantom((24, 17, 20))
    subject = examples.Subject.of(
        labelled(mask.with_array(mask.array + np.float32(0)), mask), Task("us")
    )
    for seed in range(8):
        inputs, maps, _, _ = examples.batch([subject], Task("us"), np.random.default_rng(seed), 96)
        gland = maps[:, 0]
        shown = inputs[: len(gland), 0]
        assert np.isfinite(inputs).all()
        assert shown[gland > 0.9].mean() > shown[gland == 0].mean() + 1


def test_the_encoder_comes_from_a_folder(tmp_path):
    with pytest.raises(InputError, match="missing or damaged"):
        read_encoder(tmp_path)
    weights = Encoder().state_dict() | {"conv1.weight": torch.randn(64, 3, 7, 7)}
    save_file(weights, tmp_path / "model.safetensors")
    model = training.train(*COHORT, steps=1, encoder=read_encoder(tmp_path))
    kernels = (
        from_onnx(model.graph).encoder.layer2[0].conv1.weight,
        weights["layer2.0.conv1.weight"],
    )
    assert torch.cosine_similarity(*(each.flatten() for each in kernels), dim=0) > 0.99
    with pytest.raises(InputError, match="ResNet-18"):
        training.train(*COHORT, steps=1, encoder={"other": np.zeros(3)})


def test_a_model_survives_its_file_and_bad_ones_are_refused(trained, tmp_path):
    (path := tmp_path / "a.model").write_bytes(encode_archive({"network": trained.to_section()}))
    section = read_archive(path).sections["network"]
    assert NetworkModel.from_section(section).graph == trained.graph
    with pytest.raises(InputError, match="Upgrade"):
        NetworkModel.from_section(section | {"format_version": 99})
    with pytest.raises(InputError, match="damaged"):
        close_up_dice(NetworkModel.from_section(section | {"graph": b"rubbish"}))
