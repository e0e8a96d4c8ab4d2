"""transformers' DINOv2, ViT and SigLIP as timm's vision transformer, without importing transformers."""

import re
from typing import Any

import torch
from torch import Tensor

from fairdisco_hub.errors import FairDiscoError, listing

_ARCHITECTURES = {
    "dinov2": "vit_base_patch14_dinov2",
    "dinov2_with_registers": "vit_base_patch14_reg4_dinov2",
    "vit": "vit_base_patch16_224",
    "siglip": "vit_base_patch16_siglip_224",
    "siglip_vision_model": "vit_base_patch16_siglip_224",
}
_ACTIVATIONS = {"gelu": "gelu", "gelu_pytorch_tanh": "gelu_tanh", "gelu_new": "gelu_tanh", "relu": "relu"}

_PREFIX = re.compile(r"^(dinov2|dinov2_with_registers|vit|vision_model)\.")
_NOT_THE_BACKBONE = re.compile(r"^(text_model\.|logit_|classifier\.|pooler\.)|mask_token")
_RENAMES = {
    r"^embeddings\.(patch_embeddings\.projection|patch_embedding)": "patch_embed.proj",
    r"^embeddings\.(position_embeddings|position_embedding\.weight)": "pos_embed",
    r"^embeddings\.register_tokens": "reg_token",
    r"^embeddings\.": "",
    r"^(post_)?layernorm": "norm",
    r"^encoder\.layers?": "blocks",
    r"attention\.attention\.(q|k|v)(uery|ey|alue)|self_attn\.([qkv])_proj": r"attn.\1\3",
    r"attention\.output\.dense|self_attn\.out_proj": "attn.proj",
    r"layernorm_before|layer_norm1": "norm1",
    r"layernorm_after|layer_norm2": "norm2",
    r"intermediate\.dense|mlp\.weights_in": "mlp.fc1",
    r"output\.dense|mlp\.weights_out": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^head\.probe": "attn_pool.latent",
    r"^head\.attention\.out_proj": "attn_pool.proj",
    r"^head\.layernorm": "attn_pool.norm",
    r"^head\.mlp": "attn_pool.mlp",
}


def translate_config(config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Translate a config to timm's architecture and arguments, with transformers' defaults."""
    kind = config["model_type"]
    if kind not in _ARCHITECTURES:
        raise FairDiscoError(
            f"It is transformers' {kind!r}, and of those only {listing(_ARCHITECTURES)} can be a backbone. "
            "Use timm's edition of it."
        )
    config = (config.get("vision_config") or {}) if kind == "siglip" else config
    dinov2, siglip = kind.startswith("dinov2"), kind.startswith("siglip")
    width = config.get("hidden_size", 768)
    hidden = int(width * config.get("mlp_ratio", 4)) if dinov2 else config.get("intermediate_size", 3072)
    architecture = _ARCHITECTURES[kind]
    arguments = {
        "patch_size": config.get("patch_size", 14 if kind == "dinov2" else 16),
        "embed_dim": width,
        "depth": config.get("num_hidden_layers", 12),
        "num_heads": config.get("num_attention_heads", 12),
        "qkv_bias": config.get("qkv_bias", True),
    }
    if kind == "dinov2_with_registers":
        arguments["reg_tokens"] = config.get("num_register_tokens", 4)
    if config.get("use_swiglu_ffn"):
        architecture, hidden = architecture.replace("base", "giant"), 2 * ((int(hidden * 2 / 3) + 7) // 8 * 8)
    else:
        activation = config.get("hidden_act", "gelu_pytorch_tanh" if siglip else "gelu")
        if activation not in _ACTIVATIONS:
            raise FairDiscoError(
                f"Its activation is {activation!r}; these are read: {listing(_ACTIVATIONS)}."
            )
        arguments["act_layer"] = _ACTIVATIONS[activation]
    # timm rounds the product down, so a ratio that is not exact needs a margin.
    exact = int(width * (hidden / width)) == hidden
    return architecture, arguments | {"mlp_ratio": (hidden if exact else hidden + 0.5) / width}


def is_backbone_tensor(name: str) -> bool:
    return not _NOT_THE_BACKBONE.search(name)


def translate_tensors(theirs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Put the backbone's tensors under timm's names, which keep query, key and value in one matrix."""
    ours = {}
    for name in filter(is_backbone_tensor, theirs):
        renamed = _PREFIX.sub("", name)
        for old, new in _RENAMES.items():
            renamed = re.sub(old, new, renamed)
        ours[renamed] = theirs[name]
    for name in [name for name in ours if ".attn.q." in name]:
        parts = [ours.pop(name.replace(".q.", f".{part}.")) for part in "qkv"]
        ours[name.replace(".q.", ".qkv.")] = torch.cat(parts)
    for part in ("weight", "bias"):
        if (packed := ours.pop(f"head.attention.in_proj_{part}", None)) is not None:
            ours[f"attn_pool.q.{part}"], ours[f"attn_pool.kv.{part}"] = packed.tensor_split(
                [len(packed) // 3]
            )
    ours["pos_embed"] = ours["pos_embed"].reshape(1, *ours["pos_embed"].shape[-2:])
    if "reg_token" in ours:  # There timm gives positions to the patches alone.
        ours["cls_token"] = ours["cls_token"] + ours["pos_embed"][:, :1]
        ours["pos_embed"] = ours["pos_embed"][:, 1:]
    return ours
