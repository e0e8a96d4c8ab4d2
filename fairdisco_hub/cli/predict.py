"""`fairdisco predict`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import FairDiscoError, listing


def predict(
    model: Annotated[str, Argument(help="A model's folder or Hub id.")],
    images: Annotated[list[Path], Argument(help="Image files, or folders of them.")],
    skin_type: Annotated[str | None, Option(help="The images' skin type, which ATRB models need.")] = None,
    revision: Annotated[str | None, Option(help="A commit, branch or tag on the Hub.")] = None,
    batch_size: int = 32,
    precision: Annotated[str, Option(help="fp32, bf16, fp16, or auto for the fastest.")] = "fp32",
    json: options.Json = False,
) -> None:
    """Classify photographs. For research only: this is no diagnosis."""
    from fairdisco_hub.models.classifier import FairDisCo
    from fairdisco_hub.models.precision import best_device
    from fairdisco_hub.models.prediction import classify

    network = FairDisCo.from_pretrained(model, revision=revision).to(best_device())
    results, failures = [], []
    for answer in classify(network, images, skin_type, batch_size, precision):
        if answer.error:
            if answer.named:
                failures.append(f"{answer.image}: {answer.error}")
            continue
        chances = answer.probabilities
        ranked = sorted(chances, key=chances.__getitem__, reverse=True)
        results.append({"image": str(answer.image), "label": ranked[0], "probabilities": chances})
        if not json:
            likeliest = ", ".join(f"{name} {chances[name]:.3f}" for name in ranked[:3])
            print(f"{answer.image}\t{ranked[0]}\t{likeliest}")
    if json:
        print_json(results)
    if failures or not results:
        raise FairDiscoError(listing(failures) or "None of the files is a readable image. Check the folder.")
