"""CT-Searcher from PyTorch's own transformer layers, and MONAI's Swin encoder, at the same sizes as ours."""

import itertools
from collections.abc import Callable

import nibabel
import numpy as np
import torch
from torch import nn

from ctsearcher_jax.config import CTSearcherConfig

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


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
        tokens = self.projection(torch.cat([features, self.stop.expand(len(features), -1, -1)], dim=1)) + self.encoding
        memory = self.encoder(tokens) + self.encoding
        decoded = self.decoder(
            self.queries.expand(len(features), -1, -1), memory, tgt_mask=self.mask, tgt_is_causal=True
        )
        return self.spatial(decoded) @ memory.mT, self.mean(decoded), self.log_variance(decoded)


def _autocast(setting: str) -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled="bfloat16" in setting)


def _compiled(network: Callable, setting: str) -> Callable:
    """On a GPU, with CUDA graphs."""
    mode = "reduce-overhead" if DEVICE == "cuda" else None
    return torch.compile(network, mode=mode) if "compile" in setting else network


def _finish() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def device_peak_gb() -> float | None:
    return torch.cuda.max_memory_allocated() / 1e9 if DEVICE == "cuda" else None


def searcher_job(job: str, side: int, batch_size: int, setting: str) -> Callable[[], object]:
    """Its loss is the cheaper one, on cells and not on voxels."""
    model = Searcher(CTSearcherConfig(), side**3).train(job == "step").to(DEVICE)
    features = torch.randn(batch_size if job == "step" else 1, side**3, 768, device=DEVICE)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=setting != "float32" or None)
    network, targets = _compiled(model, setting), torch.randint(side**3, (batch_size * 400,), device=DEVICE)
    # The inference fast path writes out each attention matrix, which is slower than fused attention.
    torch.backends.mha.set_fastpath_enabled(setting == "float32")

    def forward() -> None:
        with torch.no_grad(), _autocast(setting):
            network(features)
        _finish()

    def step() -> None:
        with _autocast(setting):
            logits, mean, log_variance = network(features)
            durations = mean + torch.randn_like(mean) * torch.exp(0.5 * log_variance)
            loss = nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets) + (durations - 0.4).abs().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        _finish()

    return step if job == "step" else forward


def features_job(setting: str) -> Callable[[str], object]:
    from monai.networks.nets import SwinUNETR

    options = {} if setting == "float32" else {"use_flash_attention": True}
    whole = SwinUNETR(in_channels=1, out_channels=14, feature_size=48, **options).eval().to(DEVICE)
    swin, bottleneck = whole.swinViT, whole.encoder10

    def encode(window: torch.Tensor) -> torch.Tensor:
        return bottleneck(swin(window, True)[4])

    network = _compiled(encode, setting)

    def extract(path: str) -> object:
        hu = torch.from_numpy(np.asarray(nibabel.load(path).dataobj, np.float32)).to(DEVICE)
        scaled = (hu.clamp(-175, 250) + 175) / 425
        merged = torch.zeros(1, 768, *(-(-size // 32) for size in hu.shape), device=DEVICE)
        counts = torch.zeros(merged.shape[2:], device=DEVICE)
        with torch.no_grad(), _autocast(setting):
            for corner in itertools.product(*([*range(0, size - 96, 96), size - 96] for size in hu.shape)):
                cells = tuple(slice(-(-start // 32), -(-start // 32) + 3) for start in corner)
                merged[(..., *cells)] += network(
                    scaled[tuple(slice(start, start + 96) for start in corner)].contiguous()[None, None]
                )
                counts[cells] += 1
        return nn.functional.interpolate(merged / counts, (16, 16, 16), mode="trilinear").cpu()

    return extract
