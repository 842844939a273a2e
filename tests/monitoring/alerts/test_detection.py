"""False alerts and detection delays on seeded streams. `benchmarks.alerts` runs many more."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from app.monitoring.alerts.detection import AlertDetector, compute_p_value
from app.monitoring.alerts.series import SCHEDULES
from app.monitoring.alerts.significance import _convert_t_to_z
from benchmarks.alert_streams import STREAMS, Stream, find_alert_days, generate_series


def build_factors(*steps):
    """Each step is a day count and the factor of those days' loss."""
    return np.concatenate([np.full(day_count, float(factor)) for day_count, factor in steps])


def create_detector(*steps, stream=None, min_increase=0.1):
    series = generate_series(stream or Stream(), build_factors(*steps), np.random.default_rng(0))
    return AlertDetector(series, SCHEDULES["day"], min_increase)


def list_alert_days(*steps, **options):
    return create_detector(*steps, **options).compare_automatically().alert_indices.tolist()


@pytest.mark.slow
def test_stable_streams_rarely_have_an_alert_in_a_year():
    rng = np.random.default_rng(7)
    has_alert = [
        len(find_alert_days(stream, np.ones(365), rng)) > 0
        for stream in STREAMS.values()
        for _ in range(5)
    ]
    assert np.mean(has_alert) <= 0.05


@pytest.mark.parametrize(
    "stream",
    [each for each in STREAMS.values() if each.row_count >= 300 and each.daily_variation < 0.2],
)
def test_doubled_loss_is_found_within_a_week(stream):
    days = find_alert_days(stream, build_factors((28, 1), (20, 2)), np.random.default_rng(3))
    assert 28 <= days[0] < 35


@pytest.mark.parametrize("stable_count", [4, 10, 27, 60])
def test_lasting_degradation_never_becomes_the_reference(stable_count):
    days = list_alert_days((stable_count, 1), (200, 3.5))
    assert days == list(range(stable_count, stable_count + 200))


def test_slow_degradation_is_found():
    days = find_alert_days(Stream(), 1 + 0.002 * np.arange(365), np.random.default_rng(0))
    assert days[0] < 120
    assert set(range(300, 365)) <= set(days)


def test_stable_blocks_extend_the_reference():
    detections = create_detector((90, 1), (1, 2)).compare_automatically()
    assert detections.reference_first_indices[90] == 0
    assert detections.reference_last_indices[90] > 28


def test_improvement_becomes_the_reference():
    assert list_alert_days((28, 1), (56, 0.5), (5, 1)) == list(range(84, 89))


@pytest.mark.parametrize(("spike_day", "expected_days"), [(1, [40]), (20, [20, 40])])
def test_extreme_day_neither_repeats_nor_masks_alerts(spike_day, expected_days):
    assert list_alert_days((spike_day, 1), (1, 50), (39 - spike_day, 1), (1, 2)) == expected_days


def test_alert_is_active_until_the_loss_recovers():
    def list_active_days(*steps):
        return np.flatnonzero(create_detector(*steps).compare_automatically().is_active).tolist()

    assert list_active_days((30, 1), (5, 2)) == [34]
    assert list_active_days((30, 1), (5, 2), (1, 1)) == []


def test_min_increase_suppresses_smaller_degradations():
    assert list_alert_days((28, 1), (28, 1.4))
    assert not list_alert_days((28, 1), (28, 1.4), min_increase=0.7)


def test_specified_references_replace_the_automatic_one():
    detector = create_detector((10, 2), (10, 1), (3, 2))
    assert not detector.compare_automatically().alert_indices.size
    assert detector.compare_with_range(10, 20).alert_indices.tolist() == [20, 21, 22]
    assert not detector.compare_with_range(100, 120).has_reference.any()
    assert create_detector((9, 2)).compare_automatically(value=0.8).is_active[-1]
    assert not create_detector((90, 1)).compare_automatically(value=0.8).alert_indices.size


def test_errors_that_are_labelled_first_await_the_other_labels():
    stream = Stream("zero_one", 2000, label_delay_days=10)
    detections = create_detector((45, 1), stream=stream).compare_automatically()
    assert not detections.alert_indices.size
    assert detections.awaits_labels[-1]


@pytest.mark.parametrize("offset", [0.0, -3.0])
def test_zero_and_negative_losses(offset):
    series = generate_series(Stream(), build_factors((30, 0), (2, 2)), np.random.default_rng(0))
    detector = AlertDetector(replace(series, means=series.means + offset), SCHEDULES["day"], 0.1)
    assert detector.compare_automatically().alert_indices.tolist() == [30, 31]


def test_p_values_approximate_student_t():
    t, degrees_of_freedom = np.array([4.0, 6, 5]), np.array([33.0, 12, 170])
    p_values = list(map(compute_p_value, _convert_t_to_z(t, degrees_of_freedom)))
    assert p_values == pytest.approx(stats.t.sf(t, degrees_of_freedom), rel=0.15)
