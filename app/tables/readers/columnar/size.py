"""Measures the memory that an Arrow array needs once its shared text is expanded."""

import pyarrow as pa
import pyarrow.compute as pc

CELL_BYTES = 8


def measure_text(array: pa.Array) -> int:
    """Return the bytes of all text in `array`, counting a shared value once for each use."""
    data_type = array.type
    if isinstance(data_type, pa.BaseExtensionType):
        return measure_text(array.storage)
    if pa.types.is_map(data_type):
        return measure_text(array.values)
    if pa.types.is_struct(data_type):
        return sum(map(measure_text, array.flatten()))
    if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return measure_text(array.flatten())
    is_dictionary = pa.types.is_dictionary(data_type)
    values = array.dictionary if is_dictionary else array
    if pa.types.is_string_view(values.type) or pa.types.is_binary_view(values.type):
        # Each view is four int32, of which the first is the length.
        views = pa.Array.from_buffers(
            pa.int32(), 4 * (values.offset + len(values)), [None, values.buffers()[1]]
        )
        lengths = pa.array(views.to_numpy()[4 * values.offset :: 4].clip(min=0))
    elif values.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        lengths = pc.binary_length(values)
    else:
        return 0
    return pc.sum(lengths.take(array.indices) if is_dictionary else lengths).as_py() or 0
