"""`fairdisco app`"""

import sys
from typing import Annotated

from typer import Argument, Option

from fairdisco_hub.cli import options
from fairdisco_hub.cli.output import print_json
from fairdisco_hub.errors import require_extra
from fairdisco_hub.progress import STDERR


def app(
    model: Annotated[
        str | None, Argument(help="A run, a model's folder or a Hub id. Without one, the app only audits.")
    ] = None,
    host: Annotated[
        str, Option(help="The address to listen on. With the default, only this computer can connect.")
    ] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=1, max=65535, help="By default, the first free from 7860.")
    ] = None,
    revision: options.Revision = None,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Serve a web page that classifies a photograph and audits a table of predictions."""
    require_extra("app", "gradio")
    from fairdisco_hub.app.interface import LOOPBACK, build_app, serve

    blocks = build_app(model, revision=revision, device=device)
    address = serve(blocks, host, port)
    if host not in (LOOPBACK, "localhost", "::1", "[::1]"):
        STDERR.print(f"Warning: Anyone who can reach {host} can use the app, and uploads are not encrypted.")
    print_json({"url": address}) if json else print(f"Open {address} in a browser. Ctrl-C stops the app.")
    sys.stdout.flush()
    sys.stdout = sys.stderr  # Gradio says goodbye there, which would spoil the JSON.
    blocks.block_thread()
