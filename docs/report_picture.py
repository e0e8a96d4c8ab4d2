"""Draw the README's picture, the top of a baseline's audit, from the committed records. Needs Chromium."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import fairdisco_hub

ROOT = Path(__file__).resolve().parents[1]
RECORDS = ROOT / "benchmark/results/fitzpatrick17k/in-domain/base-frozen-dinov2-s"

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    for path in RECORDS.glob("*-seed0.*"):
        shutil.copy(path, folder)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1000, "height": 640})
    page.set_content(fairdisco_hub.audit(folder, merge_skin_types=True).html())
    page.screenshot(path=ROOT / "docs/plots/report.png")
