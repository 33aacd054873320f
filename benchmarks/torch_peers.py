"""CT-Searcher from PyTorch's own transformer layers, and MONAI's Swin encoder, at the same sizes as ours."""

import itertools
from collections.abc import Callable

import nibabel
import numpy as np
import torch
from torch import nn

from ctsearcher_jax.config import CTSearcherConfig


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class Searcher(nn.Module):
    def __init__(self, config: CTSearcherConfig, cells: int) -> None:
        super().__init__()
        width, steps = config.width, config.max_fixations
        sizes = {
            "d_model": width,
            "nhead": config.heads,
            "dim_feedforward": config.feed_forward_width,
            "dropout": config.dropout,
            "batch_first": True,
        }
        self.encoder = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(**sizes), config.encoder_layers, enable_nested_tensor=False
        )
        self.decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(**sizes), config.decoder_layers)
        for module in self.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0  # As in ours. It also lets PyTorch use its fused attention.
        self.stop, self.queries = (nn.Parameter(torch.randn(1, 1, 768)), nn.Parameter(torch.randn(1, steps, width)))
        self.projection, self.spatial = _mlp(768, config.mlp_width, width), nn.Linear(width, width)
        self.mean, self.log_variance = (_mlp(width, config.mlp_width, 1) for _ in range(2))
        nn.init.normal_(self.spatial.weight, std=width**-1.5)  # Saturated maps would slow it with denormals.
        self.register_buffer("encoding", torch.randn(cells + 1, width))
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(steps))

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, ...]:
        tokens = self.projection(torch.cat([features, self.stop], dim=1)) + self.encoding
        memory = self.encoder(tokens) + self.encoding
        decoded = self.decoder(self.queries, memory, tgt_mask=self.mask, tgt_is_causal=True)
        return self.spatial(decoded) @ memory.mT, self.mean(decoded), self.log_variance(decoded)


def _autocast(setting: str) -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled="bfloat16" in setting)


def searcher_job(job: str, side: int, setting: str) -> Callable[[], object]:
    """Its loss is the cheaper one, on cells and not on voxels."""
    model, features = Searcher(CTSearcherConfig(), side**3).train(job == "step"), torch.randn(1, side**3, 768)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=setting != "float32" or None)
    network, targets = torch.compile(model) if "compile" in setting else model, torch.randint(side**3, (400,))
    # The inference fast path writes out each attention matrix, which is slower than fused attention.
    torch.backends.mha.set_fastpath_enabled(setting == "float32")

    def forward() -> object:
        with torch.no_grad(), _autocast(setting):
            return network(features)

    def step() -> None:
        with _autocast(setting):
            logits, mean, log_variance = network(features)
            durations = mean + torch.randn_like(mean) * torch.exp(0.5 * log_variance)
            loss = nn.functional.cross_entropy(logits[0].float(), targets) + (durations - 0.4).abs().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return step if job == "step" else forward


def features_job(setting: str) -> Callable[[str], object]:
    from monai.networks.nets import SwinUNETR

    options = {} if setting == "float32" else {"use_flash_attention": True}
    whole = SwinUNETR(in_channels=1, out_channels=14, feature_size=48, **options).eval()
    swin, bottleneck = whole.swinViT, whole.encoder10

    def encode(window: torch.Tensor) -> torch.Tensor:
        return bottleneck(swin(window, True)[4])

    network = torch.compile(encode) if "compile" in setting else encode

    def extract(path: str) -> object:
        hu = torch.from_numpy(np.asarray(nibabel.load(path).dataobj, np.float32))
        scaled = (hu.clamp(-175, 250) + 175) / 425
        merged = torch.zeros(1, 768, *(-(-size // 32) for size in hu.shape))
        counts = torch.zeros(merged.shape[2:])
        with torch.no_grad(), _autocast(setting):
            for corner in itertools.product(*([*range(0, size - 96, 96), size - 96] for size in hu.shape)):
                cells = tuple(slice(-(-start // 32), -(-start // 32) + 3) for start in corner)
                merged[(..., *cells)] += network(
                    scaled[tuple(slice(start, start + 96) for start in corner)].contiguous()[None, None]
                )
                counts[cells] += 1
        return nn.functional.interpolate(merged / counts, (16, 16, 16), mode="trilinear")

    return extract
