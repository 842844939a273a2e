import re

import numba

from app.core.jit import inlined, subroutine


def test_a_subroutine_stays_one_function_when_an_inlined_one_calls_it():
    """Copies of the large ones would triple the time that the engine takes to compile."""

    @subroutine
    def large(x):
        return x * x

    @inlined
    def small(x):
        return large(x) + 1

    @numba.njit
    def caller(x):
        return small(x)

    assert caller(3.0) == 10
    calls = re.findall(r"call .*?@(\w+)", caller.inspect_llvm(caller.signatures[0]))
    assert any("5large" in name for name in calls)
    assert not any("5small" in name for name in calls)
