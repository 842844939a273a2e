"""Losses: a module of formulas for each family, the kernels that apply them, and the registry."""

from app.core.losses.definitions import Loss, Output, Task
from app.core.losses.objective import OUTPUT_CODES, Baseline, Objective, Scaling
from app.core.losses.registry import LOSSES, find_loss

__all__ = [
    "LOSSES",
    "OUTPUT_CODES",
    "Baseline",
    "Loss",
    "Objective",
    "Output",
    "Scaling",
    "Task",
    "find_loss",
]
