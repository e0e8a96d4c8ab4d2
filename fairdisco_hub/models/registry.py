"""Our entries in timm's registry. `pretrained=True` gives fresh heads, but for `fairdisco_skin`."""

from typing import Any

import timm
from timm.models import generate_default_cfgs, register_model

from fairdisco_hub.models.backbones.timm_wrapper import add_prefix


def _make_cfg(architecture: str) -> dict[str, Any]:
    stock = timm.get_pretrained_cfg(architecture)
    return {
        "num_classes": 3,
        "interpolation": "bilinear",
        "crop_pct": 1.0,
        "crop_mode": "squash",
        "fixed_input_size": stock.fixed_input_size,
        "first_conv": add_prefix(stock.first_conv),
        "classifier": add_prefix(stock.classifier),
    }


default_cfgs = generate_default_cfgs(
    {
        f"fairdisco_{architecture}": _make_cfg(architecture)
        for architecture in ("resnet18", "resnet50", "convnext_tiny", "vit_small_patch14_dinov2")
    }
    | {
        "fairdisco_skin": _make_cfg("vit_base_patch16_siglip_224")
        | {"mean": (0.5,) * 3, "std": (0.5,) * 3, "license": "cc-by-nc-sa-3.0"}
        | {"first_conv": "net.branches.0.net.patch_embed.proj", "classifier": "heads.diagnosis"}
    }
)


def _create(
    backbone: str,
    pretrained: bool,
    *,
    features_only: bool = False,
    out_indices: Any = None,
    pretrained_cfg: Any = None,
    pretrained_cfg_overlay: Any = None,
    **arguments: Any,
) -> Any:
    # Imported here, because importing the network imports timm, whose import hook imports this module.
    from fairdisco_hub.models.backbones.building import create_backbone
    from fairdisco_hub.models.classifier import FairDisCo

    if pretrained_cfg or pretrained_cfg_overlay:
        raise TypeError(
            "FairDisCo entries take no pretrained_cfg. Load weights with FairDisCo.from_pretrained."
        )
    if "img_size" in arguments:
        arguments["image_size"] = arguments.pop("img_size")
    model = FairDisCo(backbone, pretrained=pretrained and not features_only, **arguments)
    if not features_only:
        return model
    return create_backbone(
        backbone,
        pretrained=pretrained,
        num_classes=0,
        image_size=model.spec.image_size,
        cache_dir=arguments.get("cache_dir"),
        features_only=True,
        feature_cls="getter",
        out_indices=min(len(model.feature_info), 5) if out_indices is None else out_indices,
        **model.spec.model_args,
    )


@register_model
def fairdisco_skin(
    pretrained: bool = False, *, num_classes: int | None = None, cache_dir: Any = None, **arguments: Any
) -> Any:
    """Give the trained model, or without `pretrained` its network with random weights."""
    from fairdisco_hub.models import named, storage
    from fairdisco_hub.models.classifier import FairDisCo

    if refused := [name for name, value in arguments.items() if value is not None]:
        raise TypeError(f"fairdisco_skin takes num_classes and cache_dir, and not {', '.join(refused)}.")
    if pretrained:
        model = storage.load(FairDisCo, named.RECOMMENDED_FOLDER, cache_dir=cache_dir)
    else:
        model = storage.build(FairDisCo, storage.read_spec(named.RECOMMENDED_FOLDER))
    if num_classes not in (None, model.num_classes):
        model.reset_classifier(num_classes)
    return model


@register_model
def fairdisco_resnet18(pretrained: bool = False, **arguments: Any) -> Any:
    return _create("resnet18.a1_in1k", pretrained, **arguments)


@register_model
def fairdisco_resnet50(pretrained: bool = False, **arguments: Any) -> Any:
    return _create("resnet50.a1_in1k", pretrained, **arguments)


@register_model
def fairdisco_convnext_tiny(pretrained: bool = False, **arguments: Any) -> Any:
    return _create("convnext_tiny.in12k_ft_in1k", pretrained, **arguments)


@register_model
def fairdisco_vit_small_patch14_dinov2(pretrained: bool = False, **arguments: Any) -> Any:
    return _create("facebook/dinov2-small", pretrained, **arguments)
