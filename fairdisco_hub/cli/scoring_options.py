"""Flags that `benchmark` and `threshold` share."""

from typing import Annotated, TypedDict

from typer import Option

from fairdisco_hub.cli.options import Device

LabelMap = Annotated[
    list[str] | None,
    Option(help="Count a model's label as a class, as in 'mel=malignant'. Repeat it, or give a YAML file."),
]


class ScoringFlags(TypedDict, total=False):
    positive: Annotated[str | None, Option(help="The class that must not be missed; malignant by default.")]
    device: Device
    precision: Annotated[
        str | None,
        Option(help="fp32, bf16, fp16, or auto for the fastest. Default: auto, but fp32 for a threshold."),
    ]
    batch_size: Annotated[int | None, Option(help="Images scored at once; 32 unless given.")]
