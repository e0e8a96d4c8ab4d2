"""Put a merged model into the package as `fairdisco-skin`, without the backbones that the Hub holds.

python benchmark/ship.py MODEL && python benchmark/refresh.py
"""

import argparse
import shutil
from pathlib import Path

import torch

from fairdisco_hub import FairDisCo
from fairdisco_hub.files import write_file
from fairdisco_hub.models import storage
from fairdisco_hub.models.backbones.timm_wrapper import PREFIX
from fairdisco_hub.models.named import RECOMMENDED_FOLDER


def leave_out_backbones(source: Path, out: Path, cache_dir: Path | None = None) -> None:
    """Copy a model, keeping of its backbones only the tensors that differ from the Hub's.

    Positions that were resampled for another size of picture are among them, since another machine might
    resample them to other last bits.
    """
    model = FairDisCo.from_pretrained(source)
    published = storage.read_published_backbones(model.spec, cache_dir=cache_dir)
    adapted = {
        name: tensor.half()
        for name, tensor in model.net.state_dict(prefix=PREFIX).items()
        if not torch.equal(tensor, published[name].to(tensor.dtype))
    }
    shutil.copytree(source, out, ignore=shutil.ignore_patterns(storage.WEIGHTS))
    write_file(out / storage.ADAPTED, storage.serialise_tensors(adapted))
    FairDisCo.from_pretrained(out, cache_dir=cache_dir)  # It refuses any other weights than the trained ones.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    source = parser.parse_args().model
    staged = RECOMMENDED_FOLDER.with_name("staged")
    shutil.rmtree(staged, ignore_errors=True)
    leave_out_backbones(source, staged)
    shutil.rmtree(RECOMMENDED_FOLDER, ignore_errors=True)
    staged.rename(RECOMMENDED_FOLDER)
    size = sum(path.stat().st_size for path in RECOMMENDED_FOLDER.rglob("*"))
    print(f"Wrote {RECOMMENDED_FOLDER}, {size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
