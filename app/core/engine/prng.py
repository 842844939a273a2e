"""A counter-based pseudorandom number generator. It has no state to save in a checkpoint."""

import numpy as np

from app.core.arrays import Int32Array
from app.core.jit import inlined, subroutine


@inlined
def generate_bits(key: int, counter: int) -> int:
    """Return 63 random bits: output `counter` of the SplitMix64 sequence seeded with `key`."""
    x = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(1)))


@inlined
def generate_integer(bound: int, key: int, counter: int) -> int:
    """Return a random integer in [0, bound), for `bound` below 2**31."""
    return ((generate_bits(key, counter) >> 31) * bound) >> 32


@subroutine
def shuffle_rows(rows: Int32Array, key: int) -> None:
    """Shuffle `rows` in place with the Fisher-Yates algorithm."""
    for i in range(len(rows) - 1, 0, -1):
        j = generate_integer(i + 1, key, i)
        rows[i], rows[j] = rows[j], rows[i]
