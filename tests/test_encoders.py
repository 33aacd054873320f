import dataclasses
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import nibabel
import numpy as np
import pytest
import safetensors.numpy
from conformance.seeded_weights import seeded_state_dict, seeded_volume
from etils import epath
from helpers import ctsearcher, refused_command, relative_error, stored_as
from jax.flatten_util import ravel_pytree

from ctsearcher_jax import InputError, Volume
from ctsearcher_jax.config import SMALL_RANDOM_SWIN, Dinov2Config, ResNetConfig, SwinConfig
from ctsearcher_jax.encoders import FeatureCache, FeatureExtractor, SwinUNETR, load_encoder
from ctsearcher_jax.encoders.dinov2 import Dinov2
from ctsearcher_jax.encoders.resnet import ResNet
from ctsearcher_jax.encoders.swin import SwinBlock
from ctsearcher_jax.models import Init, state
from ctsearcher_jax.runtime import lowering_for

EXPECTED = np.load(Path(__file__).parent / "conformance/swin_expected.npz")
# The real strides and windows, with few channels.
NARROW = SwinConfig(weights="random", feature_size=3, heads=(1, 1, 1, 1), attention_window=3)
TINY = dataclasses.replace(SMALL_RANDOM_SWIN, feature_size=4, heads=(1,), window=16, input_shape=(16, 24, 36))


@pytest.fixture(scope="module")
def tensors():
    return seeded_state_dict(0)


@pytest.fixture
def ct(tmp_path):
    nibabel.save(nibabel.Nifti1Image(seeded_volume(), np.eye(4)), tmp_path / "ct.nii")
    return tmp_path / "ct.nii"


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-4), (jnp.bfloat16, 2e-2)])
def test_every_swin_stage_matches_the_authors(tensors, dtype, tolerance):
    network = SwinUNETR.pretrained(SwinConfig(), tensors, dtype).network

    @jax.jit
    def outputs(network, window):
        stages = network.stage_outputs(window)
        return stages, network.bottleneck(stages[-1])

    stages, bottleneck = outputs(network, (seeded_volume()[:, :, :96, None].clip(-175, 250) + 175) / 425)
    for index, (stage, step) in enumerate(zip(stages, (11, 5, 5, 2, 1), strict=True)):
        assert relative_error(stage[::step, ::step, ::step], EXPECTED[f"stage{index}"]) < tolerance, index
    assert relative_error(bottleneck, EXPECTED["bottleneck"]) < tolerance


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 2e-2)])
def test_the_features_command_matches_the_authors_merged_map(tensors, ct, tmp_path, precision, tolerance):
    safetensors.numpy.save_file(tensors, tmp_path / "w.safetensors")
    ctsearcher(
        "features",
        ct,
        "--weights",
        tmp_path / "w.safetensors",
        "--out",
        tmp_path,
        "--grid",
        "native",
        "--precision",
        precision,
    )
    assert relative_error(np.load(tmp_path / "ct.npy"), EXPECTED["merged"]) < tolerance


def test_weights_that_do_not_fit_are_refused_by_name(tensors, ct, tmp_path):
    broken = {name: tensor for name, tensor in tensors.items() if name != "encoder10.layer.conv2.conv.weight"}
    broken |= {"swinViT.extra": np.zeros(1), "swinViT.patch_embed.proj.bias": np.zeros(47)}
    safetensors.numpy.save_file(broken, tmp_path / "w.safetensors")
    message = refused_command("features", ct, "--weights", tmp_path / "w.safetensors", "--out", tmp_path / "out")
    assert all(
        part in message
        for part in ("missing tensors: encoder10.layer.conv2", "unexpected tensors: swinViT.extra", "(47,), not (48,)")
    )
    assert not (tmp_path / "out").exists()


def test_monai_s_two_checkpoint_layouts_load_and_the_default_comes_from_the_hub(tensors, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    expected = state.arrays_of(SwinUNETR.pretrained(SwinConfig(), tensors, jnp.float32))
    unused = dict.fromkeys(
        ["decoder1.conv.weight", "out.conv.conv.bias", "swinViT.layers1.0.blocks.0.attn.relative_position_index"],
        np.zeros(1),
    )
    torch.save({name: torch.from_numpy(tensor) for name, tensor in (tensors | unused).items()}, tmp_path / "full.pt")
    hub = {("MONAI/swin_unetr_btcv_segmentation", "models/model.pt"): tmp_path / "full.pt"}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *name: hub[name])
    np.testing.assert_equal(state.arrays_of(load_encoder(SwinConfig(), jnp.float32)), expected)

    renamed = {
        name.replace("swinViT", "module").replace("linear", "fc"): torch.from_numpy(each)
        for name, each in tensors.items()
        if "swinViT" in name
    }
    torch.save({"state_dict": renamed, "epoch": 3}, tmp_path / "ssl.pt")
    encoder = load_encoder(SwinConfig(weights=str(tmp_path / "ssl.pt")), jnp.float32)
    assert not encoder.config.bottleneck
    np.testing.assert_equal(
        state.arrays_of(encoder), {name: each for name, each in expected.items() if "bottleneck" not in name}
    )

    torch.save({"code": tmp_path}, tmp_path / "object.pt")
    with pytest.raises(InputError, match="tensors alone"):
        load_encoder(SwinConfig(weights=str(tmp_path / "object.pt")), jnp.float32)


@pytest.mark.parametrize("depth", [30, 89, 186, 700])
def test_a_marker_moves_the_features_in_the_gaze_cell_that_holds_it(depth):
    extract = FeatureExtractor(load_encoder(dataclasses.replace(NARROW, bottleneck=False), jnp.float32))
    shape = np.array([100, 96, depth])
    blank = np.full(shape, -1000, np.float32)
    before = extract.on_grid(Volume(blank, np.eye(4)))
    cells = np.array(extract.native(Volume(blank, np.eye(4))).shape[:3])
    for cell in ([0, 2, 1], [2, 1, cells[2] - 1], [1, 0, cells[2] // 2]):
        centre = (np.array(cell) + 0.5) / cells * shape
        marked = blank.copy()
        marked[tuple(slice(round(c - r), round(c + r)) for c, r in zip(centre, 0.3 * shape / cells, strict=True))] = 250
        volume = stored_as(Volume(marked, np.eye(4)), "ILP")
        change = np.linalg.norm(extract.on_grid(volume) - before, axis=-1)
        assert change[tuple((centre / shape * 16).astype(int))] > 0.8 * change.max(), cell
        native_change = np.linalg.norm(extract.native(volume) - extract.native(Volume(blank, np.eye(4))), axis=-1)
        assert list(np.unravel_index(native_change.argmax(), cells)) == cell


def test_the_trainable_path_gives_the_frozen_features(rng):
    encoder, volume = load_encoder(TINY, jnp.float32), Volume(rng.uniform(-300, 400, (21, 13, 50)), np.eye(4))
    trainable = jax.jit(lambda encoder, voxels: encoder(voxels))(encoder, encoder.prepare(volume))
    assert relative_error(trainable, FeatureExtractor(encoder).native(volume)) < 1e-5


@pytest.mark.parametrize("sharpness", [1, 30])
def test_the_cpu_s_shortcuts_for_air_and_small_scores_change_no_feature_or_gradient(sharpness, rng):
    block, x = SwinBlock(6, 2, 3, True, Init(0)), np.tile(rng.normal(size=6).astype(np.float32), (8, 8, 8, 1))
    x[5:] = rng.normal(size=x[5:].shape)
    block.qkv.kernel.set_value(sharpness * block.qkv.kernel.get_value())
    results = []
    for platform in ("cpu", "gpu"):
        with lowering_for(platform):
            results.append(jax.jit(jax.value_and_grad(lambda block: jnp.sin(block(jnp.asarray(x))).sum()))(block))
    assert relative_error(*(ravel_pytree(result)[0] for result in results)) < 1e-3


def test_the_cache_key_covers_weights_settings_and_precision(tmp_path):
    encoders = [
        SwinUNETR(TINY, Init(0)),
        SwinUNETR(TINY, Init(1)),
        SwinUNETR(TINY, Init(0, jnp.bfloat16)),
        SwinUNETR(dataclasses.replace(TINY, hu_range=(-1000.0, 400.0)), Init(0)),
        SwinUNETR(dataclasses.replace(TINY, grid=(2, 2, 2)), Init(0)),
    ]
    folders = [FeatureCache(epath.Path(tmp_path), encoder).folder for encoder in encoders]
    assert len(set(folders)) == len(folders)
    assert (
        FeatureCache(epath.Path(tmp_path), SwinUNETR(dataclasses.replace(TINY, weights="moved.pt"), Init(0))).folder
        == folders[0]
    )


@pytest.mark.parametrize(
    ("kind", "config"),
    [(Dinov2, Dinov2Config(input_shape=(98, 70, 1), layers=(12,))), (ResNet, ResNetConfig(input_shape=(160, 96, 1)))],
)
def test_image_encoders_match_transformers_on_the_published_weights(kind, config, rng):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    if "CTSEARCHER_TEST_HUB" not in os.environ:
        pytest.skip("set CTSEARCHER_TEST_HUB=1 to download DINOv2-small and ResNet-50")
    encoder = load_encoder(config, jnp.float32)
    image = Volume(rng.uniform(0, 255, (*config.input_shape, 3)), None)
    pixels = (image.voxels[:, :, 0] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        output = (
            transformers.AutoModel.from_pretrained(config.weights)(torch.tensor(pixels.T[None], dtype=torch.float32))
            .last_hidden_state[0]
            .numpy()
        )
    expected = output[1:].reshape(5, 7, -1).swapaxes(0, 1) if kind is Dinov2 else output.T
    assert relative_error(FeatureExtractor(encoder).native(image)[:, :, 0], expected) < 1e-4
