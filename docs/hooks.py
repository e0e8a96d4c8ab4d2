"""MkDocs hooks. The site keeps the checkout's paths, so a link works both there and on a Git host."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]
PUBLISHED = (
    *("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "CITATION.cff", "docs/**/*.md", "docs/plots/*"),
    "LICENSE-WEIGHTS",
    *("benchmark/leaderboard.md", "model_cards/*/README.md", "model_cards/*/fairdisco/results.svg"),
)
COMMANDS = "<!-- The site has every command's help here. -->"
# Generated pages repeat the manual's words many times over, and would come first in any search.
SEARCH_BOOSTS = {"model_cards/": 0.05, "benchmark/": 0.05, "docs/how-to/": 3}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = sorted(path.relative_to(ROOT).as_posix() for pattern in PUBLISHED for path in ROOT.glob(pattern))
    return Files([*theme, *(File(path, str(ROOT), config.site_dir, False) for path in paths)])


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    for folder, boost in SEARCH_BOOSTS.items():
        if page.file.src_uri.startswith(folder):
            page.meta["search"] = {"boost": boost}
    if COMMANDS not in markdown:
        return markdown
    typer = [sys.executable, "-m", "typer", "fairdisco_hub.cli.app", "utils", "docs", "--name", "fairdisco"]
    return markdown.replace(COMMANDS, subprocess.check_output(typer, text=True).partition("\n")[2])
