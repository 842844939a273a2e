import pytest
from scipy import stats

from app.learning.scoring.student_t import compute_critical_value, compute_two_sided_p_value


@pytest.mark.parametrize("degrees_of_freedom", [1, 1.3, 2, 7.5, 30, 999, 1e6, 1e9])
def test_tails_match_scipy(degrees_of_freedom):
    for t in (0, 1e-9, 0.3, -1, 1.7, 1.96, 5, 12, 1e4, 1e200):
        expected = 2 * stats.t.sf(abs(t), degrees_of_freedom)
        actual = compute_two_sided_p_value(t, degrees_of_freedom)
        assert actual == pytest.approx(expected, rel=1e-3 if t > 5 else 1e-4, abs=1e-100)
    for p_value in (0.5, 0.05, 0.001):
        expected = stats.t.isf(p_value / 2, degrees_of_freedom)
        assert compute_critical_value(p_value, degrees_of_freedom) == pytest.approx(expected)
