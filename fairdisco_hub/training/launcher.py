"""What `accelerate launch` was asked for. Each of its settings is obeyed, or refused by name.

The launcher passes only some of them on, in the environment. It drops `--gradient_accumulation_steps` unless
DeepSpeed is on, and passes its own defaults like a user's choices. So its command line is read too.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from fairdisco_hub.errors import FairDiscoError

_PROGRAMS = {
    "accelerate": ["launch"],
    "accelerate.commands.accelerate_cli": ["launch"],
    "accelerate-launch": [],
    "accelerate.commands.launch": [],
}
_OBEYED = {
    # By the run.
    *("mixed_precision", "gradient_accumulation_steps", "num_cpu_threads_per_process", "num_processes"),
    *("dynamo_backend", "dynamo_mode", "dynamo_use_fullgraph", "dynamo_use_dynamic"),
    # By accelerate itself.
    *("config_file", "quiet", "debug", "cpu", "multi_gpu", "gpu_ids", "enable_cpu_affinity"),
    *("num_machines", "machine_rank", "main_process_ip", "main_process_port", "same_network"),
    *("rdzv_backend", "rdzv_conf", "max_restarts", "monitor_interval", "tee", "log_dir", "role"),
    *("mpirun_hostfile", "module", "no_python", "training_script", "training_script_args"),
}
# A config file, `notebook_launcher` or the user can set these with no flag.
_SHARDING = ("use_deepspeed", "use_fsdp", "use_megatron_lm", "use_parallelism_config")
_SWITCHES = (*_SHARDING, "dynamo_use_regional_compilation")
_WHOLE_MODEL = "Each process holds the whole model: use --multi_gpu, and accumulate gradients to save memory."
_REMEDIES = {
    **dict.fromkeys(_SHARDING, _WHOLE_MODEL),
    "dynamo_use_regional_compilation": "--dynamo_backend alone compiles the whole backbone.",
    "mixed_precision fp8": "Give bf16 or fp16.",
    "tpu": "Train on a GPU or the CPU.",
}


@dataclass(frozen=True)
class Launch:
    """Each is None where the launcher was not told, or there is none."""

    precision: str | None = None
    gradient_accumulation_steps: int | None = None
    processes: int | None = None
    threads: int | None = None


def find_launcher() -> tuple[list[str], Path] | None:
    """Find the arguments and the folder of the `accelerate launch` that started this process."""
    if "ACCELERATE_MIXED_PRECISION" not in os.environ:  # It always sets this.
        return None
    for process in psutil.Process().parents():
        about = process.as_dict(["cmdline", "cwd"])
        words = about["cmdline"] or []
        for after, word in enumerate(words, 1):
            command = _PROGRAMS.get(Path(word).name.removesuffix(".exe"))
            if command is not None and words[after : after + len(command)] == command:
                return words[after + len(command) :], Path(about["cwd"] or "")
    return None


def read_launch() -> Launch:
    """Read what the run must obey, and refuse what it cannot."""
    asked = _read_arguments(*launcher) if (launcher := find_launcher()) else {}
    for name in _SWITCHES:
        if os.environ.get(f"ACCELERATE_{name.upper()}", "").lower() in ("true", "1"):
            raise refuse_setting(name)
    precision = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    if precision not in ("no", "bf16", "fp16"):
        raise refuse_setting(f"mixed_precision {precision}")
    if "ACCELERATE_GRADIENT_CLIPPING" in os.environ:
        raise refuse_setting("gradient_clipping")
    if unsupported := sorted(asked.keys() - _OBEYED):
        raise refuse_setting(unsupported[0])
    steps = asked.get("gradient_accumulation_steps", os.environ.get("ACCELERATE_GRADIENT_ACCUMULATION_STEPS"))
    if steps is not None and not (str(steps).isdecimal() and int(steps) > 0):
        raise FairDiscoError(
            f"accelerate's gradient_accumulation_steps is {steps}. Give a whole number of at least 1."
        )
    return Launch(
        precision=precision if precision != "no" else "fp32" if "mixed_precision" in asked else None,
        gradient_accumulation_steps=None if steps is None else int(steps),
        processes=asked.get("num_processes"),
        threads=asked.get("num_cpu_threads_per_process"),
    )


def _read_arguments(words: list[str], folder: Path) -> dict[str, Any]:
    """Give the flags that were typed, over what a config file says of the precision and the processes."""
    from accelerate.commands.config import default_config_file, load_config_from_file
    from accelerate.commands.launch import launch_command_parser

    flags = launch_command_parser().parse_args(words)
    typed = {name: getattr(flags, name) for name in flags.nondefault}
    # `nondefault` overlooks the flags that can be repeated.
    typed |= {name: value for name, value in vars(flags).items() if value and isinstance(value, list)}
    if not flags.config_file and (flags.cpu or not Path(default_config_file).is_file()):
        return typed
    config = load_config_from_file(str(folder / (flags.config_file or default_config_file)))
    stored = {name: getattr(config, name, None) for name in ("mixed_precision", "num_processes")}
    return {name: value for name, value in stored.items() if value is not None} | typed


def refuse_setting(name: str) -> FairDiscoError:
    return FairDiscoError(
        f"Training does not support accelerate's --{name}. Take it out of the launch, its config file or the "
        f"environment. {_REMEDIES.get(name, '')}".rstrip()
    )
