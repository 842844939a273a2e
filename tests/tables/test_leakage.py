"""Target leakage detection."""

import numpy as np

from app.tables.leakage import find_leaks
from app.tables.target_fitting import fit_target
from tests.support.tables import build_table

ROW_COUNT = 3000
CASUAL, REGISTERED = np.random.default_rng(0).integers(0, 900, (2, ROW_COUNT))
# Imbalanced, and sorted by class.
IS_FRAUD = np.sort(np.random.default_rng(2).random(ROW_COUNT) < 0.01).astype(int)


def find_leaking_names(y, **columns):
    """Return the reported columns, among `columns` and two that do not leak."""
    rng = np.random.default_rng(1)
    columns["noise"] = rng.normal(size=ROW_COUNT)
    columns["correlated"] = y + rng.normal(0, np.ptp(y) / 5, ROW_COUNT)
    table = build_table(y=y, **columns)
    target, _ = fit_target(table, ["y"])
    warnings = find_leaks(table, np.arange(ROW_COUNT), target, list(columns))
    details = " ".join(warning.detail for warning in warnings)
    return [name for name in columns if f"'{name}'" in details]


def test_terms_of_sum_are_reported():
    names = find_leaking_names(CASUAL + REGISTERED, casual=CASUAL, registered=REGISTERED)
    assert names == ["casual", "registered"]


def test_monotonic_function_of_target_is_reported():
    assert find_leaking_names(CASUAL, log=np.log1p(CASUAL)) == ["log"]


def test_category_that_determines_class_is_reported():
    statuses = np.array(["paid", "disputed"])[IS_FRAUD]
    assert find_leaking_names(IS_FRAUD, status=statuses) == ["status"]


def test_missingness_that_determines_class_is_reported():
    fees = np.where(IS_FRAUD, CASUAL, None).tolist()
    assert find_leaking_names(IS_FRAUD, fee=fees) == ["fee"]


def test_independent_columns_are_not_reported_for_sorted_target():
    shops = np.random.default_rng(3).choice(["a", "b"], ROW_COUNT)
    assert find_leaking_names(IS_FRAUD, shop=shops, amount=CASUAL) == []


def test_label_of_one_extreme_row_is_not_reported():
    quantities = CASUAL.copy()
    quantities[0] = 10_000_000
    customers = [f"c{index % 100}" if index else "wholesaler" for index in range(ROW_COUNT)]
    assert "customer" not in find_leaking_names(quantities, customer=customers)
