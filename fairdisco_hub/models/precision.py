"""Which number format to compute in."""

import torch

from fairdisco_hub.errors import unknown

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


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
