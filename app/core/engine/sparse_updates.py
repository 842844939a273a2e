"""Tracks the active sparse features: those whose weight rows an update visits.

There are three modes:

- Default: every updatable feature is always active.
- Lazy: only the features in the batch are active, and the others skip the update.
- Deferred: only the features in the batch are active, but the others still receive the update
  later, because momentum and weight decay change a weight even when its gradient is zero. A feature
  receives its pending updates together, when it next occurs or the queue is flushed. The weights
  are bitwise identical to the default mode's, with fewer cache misses. `applied_update_counts`
  holds how many of the `pending_update_count` queued updates each feature has received.
"""

from app.core.engine.lowlevel.array_refs import as_array
from app.core.engine.state import MemberState
from app.core.jit import inlined, subroutine


@subroutine
def build_chunk_csc(state: MemberState) -> None:
    """Activate the chunk's features, and convert its sparse entries to CSC with a counting sort.

    Afterwards the entries of `active_features[i]` are at `csc_indptr[i]:csc_indptr[i + 1]`.
    """
    indptr, indices = as_array(state.sparse_indptr), as_array(state.sparse_indices)
    data, rows = as_array(state.sparse_data), as_array(state.chunk_rows)
    active_features, slots = as_array(state.active_features), as_array(state.feature_slots)
    csc_indptr, csc_indices = as_array(state.csc_indptr), as_array(state.csc_indices)
    csc_data, active_count = as_array(state.csc_data), state.active_feature_count

    # Count the entries of each slot in csc_indptr[slot + 1].
    counts = csc_indptr[1:]
    for i in range(active_count + 2):
        csc_indptr[i] = 0
    for r in range(state.chunk_row_count):
        features = indices[indptr[rows[r]] : indptr[rows[r] + 1]]
        for i in range(len(features)):
            feature = features[i]
            if not slots[feature]:
                active_features[active_count] = feature
                active_count += 1
                slots[feature], counts[active_count] = active_count, 0
            counts[slots[feature]] += 1

    # After this prefix sum, csc_indptr[slot] is the start of the slot's entries.
    entry_count = 0
    for i in range(active_count + 1):
        entry_count += counts[i]
        counts[i] = entry_count

    # Scattering the entries advances csc_indptr[slot] to their end.
    for r in range(state.chunk_row_count):
        start, end = indptr[rows[r]], indptr[rows[r] + 1]
        features, values = indices[start:end], data[start:end]
        for i in range(len(features)):
            slot, value = slots[features[i]], values[i]
            entry = csc_indptr[slot]
            csc_indices[entry], csc_data[entry] = r, value
            csc_indptr[slot] = entry + 1
    state.active_feature_count = active_count


@inlined
def clear_active_features(state: MemberState) -> None:
    slots = as_array(state.feature_slots)
    for feature in as_array(state.active_features)[: state.active_feature_count]:
        slots[feature] = 0
    state.active_feature_count = 0


@inlined
def mark_updates_applied(state: MemberState) -> None:
    """Record that the active features have received all pending updates."""
    applied_counts = as_array(state.applied_update_counts)
    for feature in as_array(state.active_features)[: state.active_feature_count]:
        applied_counts[feature] = state.pending_update_count


@inlined
def activate_all_features(state: MemberState) -> None:
    """Activate every updatable feature for a flush. Does not assign `feature_slots`."""
    active_features, updatable = as_array(state.active_features), as_array(state.updatable_features)
    for i in range(len(updatable)):
        active_features[i] = updatable[i]
    state.active_feature_count = len(updatable)
