"""Divides the work of one step into partitions, one for each thread."""

from app.core.engine.state import Layers, MemberState
from app.core.jit import inlined


@inlined
def get_partition_range(item_count: int, partition: int, partition_count: int) -> tuple[int, int]:
    """Return (start, end) of the partition's items; empty if `partition >= partition_count`."""
    if partition_count == 1:  # avoids the divisions
        return 0, (item_count if partition == 0 else 0)
    start = item_count * partition // partition_count
    end = item_count * (partition + 1) // partition_count
    return min(start, item_count), min(end, item_count)


@inlined
def get_panel_range(state: MemberState, layers: Layers, partition: int) -> tuple[int, int]:
    """Return (start, end) of the panels in `layers` that `partition` computes."""
    if not state.partitions_by_panel:
        return state.layer_count, len(layers)
    panel_count = len(layers) - state.layer_count
    start, end = get_partition_range(panel_count, partition, state.partition_count)
    return state.layer_count + start, state.layer_count + end
