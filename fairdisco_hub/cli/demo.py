"""`fairdisco demo`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.files import PAGE_MARK, check_output, write_output

# Tone and class go together in training and not in the test split, so leaning on tone costs accuracy.
DATA = "synthetic:n=1800,link=0.8,test_link=0"
SETTINGS: dict[str, Any] = {
    "backbone": "test_resnet",
    "pretrained": False,
    "image_size": 48,
    "epochs": 10,
    "batch_size": 32,
    "lr": 3e-3,
}


def demo(
    out: Annotated[Path, Option(help="Where its runs and board are kept.")] = Path("fairdisco-demo"),
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Train base and fairdisco on synthetic pictures, then audit, benchmark and rank them. No download."""
    from fairdisco_hub import FairDiscoError, audit, run_benchmark, train_model
    from fairdisco_hub.cli.summaries import compare_runs
    from fairdisco_hub.reports.boards.build import build_leaderboard, check_site
    from fairdisco_hub.training.run_folder import ResumeError

    runs = {method: out / "runs" / method for method in ("base", "fairdisco")}
    check_site(out / "leaderboard")
    for run in runs.values():
        check_output(run / "audit.html", PAGE_MARK)
    try:
        records = [
            train_model(DATA, run, method=method, resume=True, device=device, **SETTINGS)
            for method, run in runs.items()
        ]
    except ResumeError as error:
        raise FairDiscoError(error.advise()) from error
    for run in runs.values():
        write_output(run / "audit.html", audit(run).html(), PAGE_MARK)
    models = [run / "model" for run in runs.values()]
    for scored in run_benchmark(models, data=DATA, out=out / "results", device=device):
        if scored.error:
            raise FairDiscoError(scored.error)
    page = build_leaderboard(out / "results", out / "leaderboard").resolve()
    if json:
        print_json({"records": [record.model_dump(mode="json") for record in records], "page": str(page)})
        return
    print("Synthetic pictures, one seed: this shows the tools, and says nothing about real skin.\n")
    print(compare_runs(records))
    print(f"\nEach run, with its audit.html and its card (model/README.md), is under {out / 'runs'}.")
    print(f"Open {page}")
