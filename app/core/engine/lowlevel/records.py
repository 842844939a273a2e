"""NumPy record types declared as annotated classes, so that mypy checks their field names."""

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast, get_args

import numpy as np
from numpy.typing import NDArray

_SCALAR_DTYPES = {bool: np.int64, int: np.int64, float: np.float64}


class Record:
    """Base class of record types. The annotations of a subclass define its `dtype`.

    In compiled code, a value annotated with a subclass is a NumPy record of that dtype. In Python,
    an instance is a view of a one-dimensional array of such records: assigning to a field writes
    to every record, and reading a field returns its value in the first record.
    """

    dtype: ClassVar[np.dtype[np.void]]
    _field_types: ClassVar[dict[str, Any]]
    records: NDArray[np.void]

    def __init_subclass__(cls) -> None:
        cls._field_types = inspect.get_annotations(cls)
        cls.dtype = np.dtype(
            [
                (
                    name,
                    _SCALAR_DTYPES.get(field_type) or field_type.get_dtype(*get_args(field_type)),
                )
                for name, field_type in cls._field_types.items()
            ]
        )

    def __init__(self, records: NDArray[np.void]) -> None:
        vars(self)["records"] = records

    def as_record(self) -> Self:
        """Return the first record, to pass to a kernel. Python cannot read its attributes."""
        return cast(Self, self.records[0])

    def as_records(self) -> Sequence[Self]:
        """Return the array of records, as an argument for a kernel."""
        return cast(Sequence[Self], self.records)

    if not TYPE_CHECKING:  # mypy would accept any field name if it saw these methods

        def __getattr__(self, name):
            if name not in self._field_types:
                raise AttributeError(f"{type(self).__name__} has no field '{name}'")
            field_type, values = self._field_types[name], self.records[name]
            if field_type in _SCALAR_DTYPES:
                return field_type(values[0])
            # An array reference is cached on this view because it keeps its array alive.
            reference = vars(self)[name] = field_type(values)
            return reference

        def __setattr__(self, name, value):
            self.records[name] = value
