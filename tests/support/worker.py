"""Runs commands for the tests, one JSON line each, so that they pay for the imports once."""

import io
import json
import os
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import wrapt

from fairdisco_hub.cli.app import main

assert os.environ["HF_ENDPOINT"].startswith("http://127.0.0.1:")
# Else `datasets` would also ask a host of its own beside the endpoint.
wrapt.register_post_import_hook(
    lambda config: setattr(config, "USE_PARQUET_EXPORT", False), "datasets.config"
)
for line in sys.stdin:
    asked, out, err, code = json.loads(line), io.StringIO(), io.StringIO(), 0
    with redirect_stdout(out), redirect_stderr(err), mock.patch.dict(os.environ, asked.get("env", {})):
        try:
            exec(asked["python"], {}) if "python" in asked else main(asked["arguments"])
        except SystemExit as stop:
            code = stop.code or 0
        except Exception:
            code = 1
            traceback.print_exc()
    print(json.dumps({"code": code, "out": out.getvalue(), "err": err.getvalue()}), flush=True)
