"""Selection of the rows of an evaluation."""

import pytest

from app.learning.evaluation.evaluation_set import build_evaluation_set
from tests.support.fitting import SMALL_JOB, train_job
from tests.support.tables import capture_error, read_content, store_and_load_table


@pytest.mark.slow
def test_dataset_whose_target_has_ambiguous_decimal_mark_is_rejected():
    rows = [{"units": units, "price": f"{units},5"} for units in range(30)]
    model = train_job(SMALL_JOB | {"data": {"rows": rows}, "target": "price", "ignore": []}).model
    dataset = store_and_load_table(read_content("units;price\n1;1.234\n2;3.5\n"))
    error = capture_error(build_evaluation_set, model, dataset)
    assert error.code == "ambiguous_number"
    assert "'price'" in error.detail
