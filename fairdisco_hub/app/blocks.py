"""Gradio's app with our settings, which hold whether it is launched or mounted in another server."""

from typing import Any

import gradio

from fairdisco_hub import limits

# How often Gradio looks for uploads that were never read, as when a tab is closed, and their greatest age.
_SWEEP_SECONDS = (60, 300)
_UPLOAD_BYTES = max(limits.IMAGE_BYTES, limits.TABLE_BYTES)
_LAUNCH_DEFAULTS: dict[str, Any] = {
    "share": False,  # In a hosted notebook, Gradio would open a public link unasked.
    "footer_links": [],
    "enable_monitoring": False,
    "ssr_mode": False,
    "mcp_server": False,
}


class PrivateBlocks(gradio.Blocks):
    """It sends no analytics, keeps no history of runs, and limits the size of an upload."""

    def __init__(self) -> None:
        super().__init__(title="fairdisco-hub", analytics_enabled=False, delete_cache=_SWEEP_SECONDS)
        self.max_file_size = _UPLOAD_BYTES

    def __setattr__(self, name: str, value: Any) -> None:
        """Launching and mounting both assign Gradio's defaults to these two."""
        if name == "run_history":
            value = False
        elif name == "max_file_size" and value is None:
            value = _UPLOAD_BYTES
        super().__setattr__(name, value)

    def launch(self, *arguments: Any, **options: Any) -> Any:
        return super().launch(*arguments, **_LAUNCH_DEFAULTS | options)
