"""Flags that `benchmark` and `threshold` share."""

from typing import Annotated, TypedDict

from typer import Option

LabelMap = Annotated[
    list[str] | None, Option(help="'MODEL LABEL=CLASS', or a YAML file of such pairs. May be repeated.")
]


class ScoringFlags(TypedDict, total=False):
    positive: Annotated[str | None, Option(help="The class that is looked for; malignant unless given.")]
    device: Annotated[str | None, Option(help="cpu, cuda, cuda:1 or mps; CUDA where there is one.")]
    precision: Annotated[str | None, Option(help="fp32 (default), bf16, fp16 or auto.")]
    batch_size: Annotated[int | None, Option(help="Images scored at once; 32 unless given.")]
