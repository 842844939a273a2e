"""The mapping between the engine's state and the tensors of a checkpoint."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.core.engine.lowlevel.array_refs import ArrayRef
from app.core.engine.state import EnsembleState
from app.core.engine.workspace import Workspace

# Field name -> tensor key. The keys are a stored format and must not change.
STORED_KEYS = {
    # MemberState buffers, [members, ...]. Only those that the configuration allocates are saved.
    "weights": "weights",
    "best_weights": "best_weights",
    "first_moment": "first_memory",
    "second_moment": "second_memory",
    "gradient": "gradient",
    "active_features": "listed",
    "feature_slots": "places",
    "applied_update_counts": "paid",
    "step_coefficients": "terms",
    "mean_predictions": "averaged",
    # MemberState scalars, [members]
    "epoch_row_offset": "done",
    "has_finished_epoch": "arrived",
    "trained_row_count": "rows_done",
    "epoch_update_count": "updates",
    "pending_update_count": "pending",
    "loss_sum": "loss_sum",
    "sample_weight_sum": "weight_sum",
    "gradient_norm_sum": "norm_sum",
    "epoch_learning_rate": "rate",
    "momentum_product": "momenta",
    "initial_loss": "first_loss",
    # EnsembleState, [1]
    "completed_epochs": "epoch",
    "best_epoch": "best_epoch",
    "best_loss": "best_loss",
    "early_stopping_wait": "stale",
    "early_stopping_loss": "stale_loss",
    "plateau_wait": "plateau",
    "plateau_loss": "plateau_loss",
    "rate_reduction_count": "cuts",
    "is_finished": "finished",
    "diverged_at": "diverged_at",
}


def get_tensors(workspace: Workspace, ensemble: EnsembleState) -> dict[str, NDArray[Any]]:
    """Return writable views of the training state, by stored key."""
    tensors: dict[str, NDArray[Any]] = {}
    for field, key in STORED_KEYS.items():
        owner = ensemble if hasattr(ensemble, field) else workspace.state
        value = getattr(owner, field)
        if not isinstance(value, ArrayRef):
            tensors[key] = owner.records[field]
        elif value.is_bound:
            tensors[key] = value.array
    return tensors


def restore_tensors(
    workspace: Workspace, ensemble: EnsembleState, checkpoint: Mapping[str, NDArray[Any]]
) -> None:
    """Copy `checkpoint` into a workspace that was allocated for the same configuration."""
    for key, tensor in get_tensors(workspace, ensemble).items():
        tensor[...] = checkpoint[key]
    feature_slots = workspace.state.feature_slots
    if feature_slots.is_bound:
        for member, slots in zip(workspace.member_states, feature_slots.array, strict=True):
            member.active_feature_count = int(np.count_nonzero(slots))
