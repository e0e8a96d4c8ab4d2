"""Which device, memory format and number format to compute in."""

import torch

from fairdisco_hub.errors import FairDiscoError, listing, unknown

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """Find a device by name, such as `cpu`, `cuda:1` or `mps`. None and `auto` are CUDA, else the CPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    present = [
        "cpu",
        *(["cuda", *gpus] if gpus else []),
        *(["mps"] if torch.backends.mps.is_available() else []),
    ]
    wanted = "auto" if name is None else str(name).strip().lower()
    if wanted == "auto":
        return torch.device("cuda" if gpus else "cpu")
    if wanted.removesuffix(":0") in present or wanted in present:
        return torch.device(wanted)
    if wanted.partition(":")[0] in ("cuda", "mps"):
        raise FairDiscoError(
            f"PyTorch finds no device {wanted} on this machine. Give --device one of: {listing(present)}."
        )
    raise unknown("device", name, dict.fromkeys(["auto", "cpu", "cuda", *gpus, "mps"]))


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last is faster on CPUs and CUDA. On MPS it is slower, and some backward passes fail."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def precision_used(device: torch.device, precision: str) -> str:
    """Name the precision for a record. From Ampere on, CUDA runs fp32 convolutions in TF32 by default."""
    if precision == "auto":
        return fastest_precision(device)
    if precision != "fp32" or device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 0):
        return precision
    # These answer however the choice was made. `allow_tf32` raises once `fp32_precision` has been set.
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    chosen = convolutions.fp32_precision, torch.backends.cuda.matmul.fp32_precision
    return "tf32" if "tf32" in chosen else "fp32"


def fastest_precision(device: torch.device) -> str:
    """Emulated bf16 is slower than fp32, so only native support counts."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if device.type == "cpu" and _cpu_gains_from_bf16() else "fp32"


def _cpu_gains_from_bf16() -> bool:
    """Intel's AVX-512 bf16 is slower than its fp32. Its gain needs AMX, which some virtual machines hide."""
    # Older releases of torch do not tell the maker.
    name = torch.cpu.get_capabilities().get("cpu_name", "") if hasattr(torch.cpu, "get_capabilities") else ""
    return torch.cpu._is_avx512_bf16_supported() and (
        torch.cpu._is_amx_tile_supported() or "Intel" not in name
    )


def autocast(device: torch.device, precision: str) -> torch.autocast:
    if precision == "auto":
        precision = fastest_precision(device)
    if precision not in DTYPES:
        raise unknown("precision", precision, [*DTYPES, "auto"])
    reduced = precision != "fp32"
    return torch.autocast(device.type, DTYPES[precision] if reduced else None, enabled=reduced)
