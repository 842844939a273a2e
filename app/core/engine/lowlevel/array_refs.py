"""Record fields that refer to arrays.

A kernel receives all its buffers through one record, so a call passes one pointer. A record cannot
contain an array, so it contains the array's address and shape instead.
"""

import math
from typing import Any, Protocol

import numpy as np
from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numpy.typing import DTypeLike, NDArray

CACHE_LINE_BYTES = 64


def allocate_aligned(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Return zeros aligned to a cache line, so that no SIMD vector spans two lines."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + CACHE_LINE_BYTES, np.uint8)
    offset = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[offset : offset + byte_count].view(dtype).reshape(shape)


class ArrayRef[Element: np.generic]:
    """A reference to a C-contiguous array.

    Compiled code reads `address` and the shape fields, or calls `as_array`. Python calls the
    methods, which set this field in every record of a `Record` view and keep the array alive.
    """

    address: int
    row_count: int
    """The length of the first axis; 0 until an array is bound."""
    _shape_fields: tuple[str, ...]

    def __init__(self, fields: NDArray[np.void]) -> None:
        self._fields = fields
        address_field: Any = fields.dtype.fields["address"]  # type: ignore[index]
        self._element_type: np.dtype[Any] = np.dtype(address_field[2])  # the title
        self._array: NDArray[Element] | None = None

    @classmethod
    def get_dtype(cls, element_type: type[np.generic]) -> np.dtype[np.void]:
        """Return the field's dtype. The title of its `address` names the element type."""
        address = ((element_type.__name__, "address"), np.int64)
        return np.dtype([address, *((name, np.int64) for name in cls._shape_fields)])

    @property
    def is_bound(self) -> bool:
        return self._array is not None

    @property
    def array(self) -> NDArray[Element]:
        """The bound array. After `bind_each` or `allocate`, its first axis indexes the records."""
        if self._array is None:
            raise ValueError("No array is bound to this reference.")
        return self._array

    def bind(self, values: NDArray[Any]) -> None:
        """Point every record at `values`, which is copied only if its type or layout differs."""
        if values.dtype.type is np.int32 and self._element_type.type is np.uint32:
            values = values.view(np.uint32)
        self._array = values = np.ascontiguousarray(values, self._element_type)
        self._fields[...] = (values.ctypes.data, *values.shape)

    def bind_each(self, stack: NDArray[Element], column_offset: int = 0) -> None:
        """Point record `i` at `stack[i]`, or all records at `stack[0]` if `len(stack)` is 1.

        `column_offset` advances the address by that many elements and leaves the shape unchanged.
        """
        self._array = stack
        self._fields[...] = (
            stack[0].ctypes.data + column_offset * stack.itemsize,
            *stack.shape[1:],
        )
        if len(stack) > 1:
            self._fields["address"] += np.arange(len(stack)) * stack.strides[0]

    def allocate(self, *shape: int) -> None:
        """Bind a separate zero-filled array of `shape` to each record."""
        self.bind_each(allocate_aligned(len(self._fields), *shape, dtype=self._element_type))

    def release(self) -> None:
        """Stop keeping the array alive. Kernels must not use the field until it is bound again."""
        self._array = None


class Array1DRef[Element: np.generic](ArrayRef[Element]):
    _shape_fields = ("row_count",)


class Array2DRef[Element: np.generic](ArrayRef[Element]):
    column_count: int
    _shape_fields = ("row_count", "column_count")


class _AsArray(Protocol):
    def __call__[Element: np.generic](self, reference: ArrayRef[Element]) -> NDArray[Element]: ...


def _as_array(typing_context: Any, reference: Any) -> Any:
    """In compiled code, return the array that `reference` refers to."""
    element_type = getattr(types, reference.fields["address"].title)
    array_type = types.Array(element_type, 2 if "column_count" in reference.fields else 1, "C")

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        int64 = context.get_value_type(types.int64)
        words = builder.bitcast(args[0], int64.as_pointer())
        address, *shape = (
            builder.load(builder.gep(words, [int64(i)])) for i in range(array_type.ndim + 1)
        )
        item_size = int64(element_type.bitwidth // 8)
        view = context.make_array(array_type)(context, builder)
        populate_array(
            view,
            data=builder.inttoptr(address, view.data.type),
            shape=shape,
            strides=[builder.mul(length, item_size) for length in shape[1:]] + [item_size],
            itemsize=item_size,
            meminfo=None,
        )
        return view._getvalue()

    return array_type(reference), generate_code


as_array: _AsArray = intrinsic(_as_array)
