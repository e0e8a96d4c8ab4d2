"""Crop, rotation and flip as one warp of a whole batch on the device, with its own draw for each image."""

import numpy as np
import torch
from torch.nn import functional

from fairdisco_hub.images.framing import Framing

AREA = (0.8, 1.0)
ASPECT = 4 / 3
DEGREES = 15


def draw_warps(rng: np.random.Generator, count: int, framing: Framing) -> torch.Tensor:
    """Draw (count, 2, 3) affine maps from the output's coordinates to the cached square's, both -1 to 1."""
    area = rng.uniform(*AREA, count)
    # A crop stays inside the square, which bounds how oblong a large one can be.
    log_aspect = rng.uniform(-1, 1, count) * np.minimum(np.log(ASPECT), -np.log(area))
    extent = np.sqrt(area[:, None] * np.exp(np.stack([log_aspect, -log_aspect], axis=1)))
    centre = rng.uniform(-1, 1, (count, 2)) * (1 - extent)
    angle = np.radians(rng.uniform(-DEGREES, DEGREES, count))
    flip = rng.choice([-1.0, 1.0], count)
    cos, sin = np.cos(angle), np.sin(angle)
    turn = np.stack([cos * flip, -sin, sin * flip, cos], axis=1).reshape(count, 2, 2)
    linear = extent[:, :, None] * turn * framing.fraction
    return torch.from_numpy(np.concatenate([linear, centre[:, :, None]], axis=2)).float()


def warp(squares: torch.Tensor, warps: torch.Tensor, size: int) -> torch.Tensor:
    """Warp uint8 (B, side, side, 3) to float (B, 3, size, size) in 0 to 255, channels last in memory."""
    steps = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=squares.device)
    # Two broadcast sums: several times faster than affine_grid's matrix product.
    across = (steps[:, None] * warps[:, None, :, 0] + warps[:, None, :, 2]).flatten(1)
    down = (steps[:, None] * warps[:, None, :, 1]).repeat(1, 1, size)
    grid = (down + across[:, None]).unflatten(2, (size, 2))
    pixels = squares.permute(0, 3, 1, 2).float()
    warped = functional.grid_sample(pixels, grid, align_corners=False)
    return warped.contiguous(memory_format=torch.channels_last)
