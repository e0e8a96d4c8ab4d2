"""`fairdisco predict`"""

from typing import Annotated

from typer import Argument, Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import FairDiscoError, listing


def predict(
    model: Annotated[str, Argument(help="A model's folder or Hub id.")],
    images: Annotated[list[str], Argument(help="Image files, or folders of them.")],
    skin_type: Annotated[str | None, Option(help="The images' skin type, which ATRB models need.")] = None,
    revision: Annotated[str | None, Option(help="A commit, branch or tag on the Hub.")] = None,
    batch_size: int = 32,
    precision: Annotated[str, Option(help="fp32, bf16, fp16, or auto for the fastest.")] = "fp32",
    device: Annotated[
        str | None, Option(help="cpu, cuda, cuda:1 or mps. By default CUDA, else the CPU.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Classify photographs. For research only: this is no diagnosis."""
    from fairdisco_hub.metrics.decisions import decide
    from fairdisco_hub.models.classifier import FairDisCo
    from fairdisco_hub.models.precision import choose_device
    from fairdisco_hub.models.prediction import answers, probabilities

    chosen = choose_device(device)
    network = FairDisCo.from_pretrained(model, revision=revision).to(chosen)
    point, classes = network.operating_point, network.classes
    results, failures = [], []
    for answer in answers(probabilities, network, images, skin_type, batch_size, precision):
        if answer.values is None:
            if answer.named:
                failures.append(f"{answer.image}: {answer.error}")
            continue
        chances = dict(zip(classes, answer.values.tolist(), strict=True))
        label = classes[decide(answer.values[None])[0]]
        above = bool(point.above(answer.values)) if point else None
        results.append(
            {"image": str(answer.image), "label": label, "probabilities": chances, "above_threshold": above}
        )
        if not json:
            ranked = sorted(chances, key=chances.__getitem__, reverse=True)
            cells = [answer.image, label, ", ".join(f"{name} {chances[name]:.3f}" for name in ranked[:3])]
            if point:
                side = "above" if above else "below"
                cells.append(f"{side} the threshold for {point.positive} ({point.threshold:.3g})")
            print(*cells, sep="\t")
    if json:
        print_json(results)
    if failures or not results:
        raise FairDiscoError(listing(failures) or "None of the files is a readable image. Check the folder.")
