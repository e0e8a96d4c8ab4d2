"""The app as a Gradio Space, which holds its own copy of the model and of this package."""

from importlib.metadata import requires, version
from pathlib import Path

from huggingface_hub import SpaceCardData

from fairdisco_hub.models import storage
from fairdisco_hub.models.named import RECOMMENDED_FOLDER
from fairdisco_hub.models.upload import SPACE_MARK, SPACE_MODEL, SPACE_PACKAGE, Files
from fairdisco_hub.records.licences import licence_metadata

_APP = "app.py"
_SCRIPT = '''"""Written by `fairdisco publish --space`."""

from pathlib import Path

from fairdisco_hub.app.interface import build_app, serve

app = build_app(Path(__file__).with_name("model"))
serve(app, host=None)
app.block_thread()
'''
_CARD = """---
{metadata}
---

The fairdisco-hub app for the skin-lesion classifier [{repo_id}](https://huggingface.co/{repo_id}).

**This is research software, and not a medical device.** Uploads are deleted once they have been read.

The weights in `model/` have the licence on [their card](model/README.md). The code is Apache-2.0.
"""


def gather_space_files(model_files: Files, repo_id: str, licence: str) -> Files:
    """Gather what a Space holds. `model_files` are those of the model's own repository."""
    metadata = SpaceCardData(
        title=repo_id.partition("/")[2],
        sdk="gradio",
        sdk_version=version("gradio"),
        python_version="3.11",
        app_file=_APP,
        models=[repo_id],
        **licence_metadata(licence, f"https://huggingface.co/{repo_id}#licence"),  # type: ignore[arg-type]
    )
    root = Path(__file__).parents[1]
    # The packaged model has a licence of its own, and a Space needs only the one that it shows.
    unwanted = {*RECOMMENDED_FOLDER.rglob("*"), *root.rglob("__pycache__/*")}
    sources = (path for path in root.rglob("*") if path.is_file() and path not in unwanted)
    needed = (line for line in requires("fairdisco-hub") or [] if "extra ==" not in line)
    package = f"Metadata-Version: 2.1\nName: fairdisco-hub\nVersion: {version('fairdisco-hub')}\n"
    return {
        "README.md": _CARD.format(metadata=metadata.to_yaml(), repo_id=repo_id).encode(),
        _APP: _SCRIPT.encode(),
        "requirements.txt": "".join(f"{line}\n" for line in needed).encode(),
        # The package reads its version from here.
        SPACE_MARK: package.encode(),
        **{SPACE_PACKAGE + path.relative_to(root).as_posix(): path for path in sources},
        **{SPACE_MODEL + name: contents for name, contents in model_files.items() if name != storage.HASHES},
    }
