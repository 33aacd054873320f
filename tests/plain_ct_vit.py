"""CT-ViT in PyTorch's functions, on tensors with the published names: the twin of ctsearcher_jax.encoders.ct_vit."""

import torch
from einops import rearrange
from torch.nn import functional


def shapes(width, heads, head_width, layers, voxels, codebook):
    inner, hidden = heads * head_width, 8 * width // 3
    linear = {"to_patch_emb.1": (voxels,), "to_patch_emb.2": (width, voxels), "to_patch_emb.3": (width,)}
    linear |= {
        f"spatial_rel_pos_bias.net.{name}": shape
        for name, shape in [("0.0", (width, 2)), ("1.0", (width, width)), ("2", (heads, width))]
    }
    tensors = {"vq._codebook.embed": (1, codebook, width)}
    for stack in ("enc_spatial_transformer", "enc_temporal_transformer"):
        tensors |= {f"{stack}.norm_out.{part}": (width,) for part in ("gamma", "beta")}
        for layer in (f"{stack}.layers.{index}" for index in range(layers)):
            linear |= {f"{layer}.0.dsconv": (width, 1, 3, 3, 3), f"{layer}.3.0": (width,)}
            own = {
                "1.to_q.weight": (inner, width),
                "1.to_kv.weight": (2 * inner, width),
                "1.to_out.weight": (width, inner),
            }
            own |= {
                "1.q_scale": (head_width,),
                "1.k_scale": (head_width,),
                "1.norm.gamma": (width,),
                "1.norm.beta": (width,),
            }
            own |= {"3.1.weight": (2 * hidden, width), "3.4.weight": (width, hidden)}
            tensors |= {f"{layer}.{name}": shape for name, shape in own.items()}
    for name, shape in linear.items():
        tensors |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return tensors


def encode(tensors, volume, patch, heads, layers):
    """From (slices, rows, columns) to the tokens before and after the codebook, in the same order."""

    def norm(x, name, parts=("weight", "bias")):
        return functional.layer_norm(x, x.shape[-1:], *(tensors[f"{name}.{part}"] for part in parts))

    def linear(x, name):
        return functional.linear(x, tensors[f"{name}.weight"], tensors.get(f"{name}.bias"))

    def stack(x, name, bias):
        for layer in (f"{name}.layers.{index}" for index in range(layers)):
            cube = functional.pad(x.reshape(t, h, w, -1).permute(3, 0, 1, 2), (1, 1, 1, 1, 2, 0))
            kernel = tensors[f"{layer}.0.dsconv.weight"], tensors[f"{layer}.0.dsconv.bias"]
            x = x + functional.conv3d(cube, *kernel, groups=len(cube)).permute(1, 2, 3, 0).reshape(x.shape)
            parts = (
                linear(norm(x, f"{layer}.1.norm", ("gamma", "beta")), f"{layer}.1.to_q"),
                *linear(x, f"{layer}.1.to_kv").chunk(2, -1),
            )
            q, k, v = (rearrange(each, "b n (h d) -> b h n d", h=heads) for each in parts)
            q, k = (
                functional.normalize(each, dim=-1) * tensors[f"{layer}.1.{kind}_scale"]
                for each, kind in [(q, "q"), (k, "k")]
            )
            x = x + linear(
                rearrange((8 * q @ k.mT + bias).softmax(-1) @ v, "b h n d -> b n (h d)"), f"{layer}.1.to_out"
            )
            first, second = linear(norm(x, f"{layer}.3.0"), f"{layer}.3.1").chunk(2, -1)
            x = x + linear(first * functional.gelu(second), f"{layer}.3.4")
        return norm(x, f"{name}.norm_out", ("gamma", "beta"))

    x = rearrange(volume, "(t a) (h b) (w c) -> t h w (a b c)", a=patch[0], b=patch[1], c=patch[2])
    t, h, w, _ = x.shape
    x = norm(linear(norm(x, "to_patch_emb.1"), "to_patch_emb.2"), "to_patch_emb.3")
    places = torch.cartesian_prod(torch.arange(h), torch.arange(w)).float()
    bias = (places[:, None] - places).sign() * (places[:, None] - places).abs().log1p()
    for name in ("0.0", "1.0"):
        bias = functional.leaky_relu(linear(bias, f"spatial_rel_pos_bias.net.{name}"), 0.1)
    x = stack(x.flatten(1, 2), "enc_spatial_transformer", linear(bias, "spatial_rel_pos_bias.net.2").permute(2, 0, 1))
    x = rearrange(stack(x.transpose(0, 1), "enc_temporal_transformer", 0), "(h w) t d -> t h w d", h=h)
    codebook = tensors["vq._codebook.embed"][0]
    return x, codebook[functional.cosine_similarity(x[..., None, :], codebook, dim=-1).argmax(-1)]
