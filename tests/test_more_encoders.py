"""CT-ViT, the Swin decoder and RoBERTa, each beside a PyTorch network."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from etils import epath
from helpers import relative_error

from ctsearcher_jax import InputError, Volume
from ctsearcher_jax.config import SMALL_RANDOM_SWIN, CTViTConfig, SwinConfig
from ctsearcher_jax.encoders import FeatureCache, FeatureExtractor, SwinUNETR, load_encoder
from ctsearcher_jax.encoders.ct_vit import CTViT

torch = pytest.importorskip("torch")
VIT = CTViTConfig(
    weights="random",
    grid=(6, 6, 6),
    input_shape=(12, 20, 10),
    spacing_mm=(4, 2, 6),
    patch=(4, 5, 2),
    width=12,
    heads=2,
    head_width=4,
    layers=2,
    codebook_size=50,
)


def as_arrays(module):
    return {name: tensor.float().numpy() for name, tensor in module.state_dict().items()}


def test_ct_vit_matches_its_twin_and_loads_strictly(rng):
    import plain_ct_vit

    assert len(plain_ct_vit.shapes(512, 8, 32, 4, 4000, 8192)) == 121
    shapes = plain_ct_vit.shapes(12, 2, 4, 2, 40, 50)
    tensors = {name: rng.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    checkpoint = {
        f"visual_transformer.{name}": each for name, each in (tensors | {"to_pixels.0.bias": np.zeros(1)}).items()
    }
    encoder = CTViT.pretrained(VIT, checkpoint | {"text_transformer.bias": np.zeros(1)}, jnp.float32)
    box = rng.uniform(-1, 1, (12, 20, 10)).astype(np.float32)
    stored = torch.tensor(box[::-1, ::-1].transpose(2, 0, 1).copy())
    expected = plain_ct_vit.encode(
        {name: torch.tensor(each) for name, each in tensors.items()}, stored, (2, 4, 5), 2, 2
    )
    found = jax.jit(lambda encoder, box: (encoder.before_codebook(box), encoder(box)))(encoder, box[..., None])
    for ours, theirs in zip(found, expected, strict=True):
        assert relative_error(ours[::-1, ::-1].transpose(2, 0, 1, 3), theirs.numpy()) < 1e-4
    del checkpoint["visual_transformer.enc_temporal_transformer.layers.1.1.q_scale"]
    with pytest.raises(InputError, match=r"missing tensors: enc_temporal_transformer\.layers\.1\.1\.q_scale"):
        CTViT.pretrained(VIT, checkpoint, jnp.float32)


def test_ct_vit_s_cells_lie_on_the_anatomy_though_its_box_crops_and_pads(monkeypatch):
    """With a network that returns its input, a ramp must come back where it was."""
    monkeypatch.setattr(CTViT, "__call__", lambda _, box: box)
    shares = (np.moveaxis(np.indices((30, 30, 30)), 0, -1) + 0.5) / 30
    volume = Volume(300 * shares.sum(axis=-1), np.diag([2.0, 1, 1.5, 1]))
    features = FeatureExtractor(load_encoder(VIT, jnp.float32)).on_grid(volume)[1:-1, 1:-1, 1:-1, 0]
    np.testing.assert_allclose(features, 0.3 * (np.indices((4, 4, 4)).sum(axis=0) + 4.5) / 6, atol=0.015)


def test_the_swin_decoder_matches_monai_s_blocks(rng):
    from monai.networks.nets import SwinUNETR as Theirs

    torch.manual_seed(0)
    theirs = Theirs(in_channels=1, out_channels=2, feature_size=12).eval()
    ours = SwinUNETR.pretrained(SwinConfig(feature_size=12, fine_grid=(4, 4, 4)), as_arrays(theirs), jnp.float32)
    stages = [rng.normal(size=(32 >> level,) * 3 + (12 << level,)).astype(np.float32) for level in range(5)]
    with torch.no_grad():
        hidden = [torch.tensor(each).permute(3, 0, 1, 2)[None] for each in stages]
        coarse = theirs.decoder4(theirs.decoder5(theirs.encoder10(hidden[4]), hidden[3]), theirs.encoder4(hidden[2]))
        expected = theirs.decoder3(coarse, theirs.encoder3(hidden[1]))[0].permute(1, 2, 3, 0).numpy()
    found = jax.jit(lambda ours, stages: ours.decoder(ours.network.bottleneck(stages[4]), stages))(ours, stages)
    assert found.shape == (16, 16, 16, 24) and relative_error(found, expected) < 1e-4


def test_a_decoder_leaves_the_feature_cache_shared(tmp_path):
    configs = SMALL_RANDOM_SWIN, dataclasses.replace(SMALL_RANDOM_SWIN, fine_grid=(4, 4, 4))
    assert len({FeatureCache(epath.Path(tmp_path), load_encoder(each, jnp.float32)).folder for each in configs}) == 1
