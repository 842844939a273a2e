"""A promotion is a compare-and-swap, on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from app.config import Settings
from app.exceptions import ConflictError
from app.services.aliases import PromotionCondition
from app.store import Store
from app.store.repositories.aliases import ChangeAudit
from tests.support.fitting import generate_order_rows
from tests.support.stored_models import ModelFactory

pytestmark = pytest.mark.slow

REQUEST = {"force": False, "key_name": None}


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.integration)])
def factory(request, tmp_path):
    url = request.getfixturevalue("postgres").url if request.param == "postgresql" else None
    with closing(Store(Settings(data_dir=tmp_path, database_url=url))) as store:
        yield ModelFactory(store)


def test_concurrent_change_cannot_intervene_between_comparison_and_move(factory, monkeypatch):
    service, dataset = factory.aliases, factory.add_dataset(generate_order_rows())
    weak, other, strong = (
        factory.train_model(dataset, "days", learning_rate=rate) for rate in (1e-6, 2e-6, 0.01)
    )
    condition = PromotionCondition(factory.add_dataset(generate_order_rows(seed=1)))
    evaluate_model = factory.evaluation.evaluate_model

    def promote_during(concurrent_request):
        def evaluate_after_request(*arguments):
            monkeypatch.setattr(factory.evaluation, "evaluate_model", evaluate_model)
            concurrent_request()
            return evaluate_model(*arguments)

        monkeypatch.setattr(factory.evaluation, "evaluate_model", evaluate_after_request)
        return service.promote_model("live", strong, condition, **REQUEST)

    service.set_alias("live", weak, **REQUEST)
    with pytest.raises(ConflictError) as caught:
        promote_during(lambda: service.set_alias("live", other, **REQUEST))
    assert (caught.value.code, service.get_alias("live").model_id) == ("alias_moved", other)

    update = promote_during(lambda: service.promote_model("live", strong, condition, **REQUEST))
    assert [change.model_id for change in update.record.changes] == [weak, other, strong]

    def swap_alias(model_id):
        return factory.store.aliases.compare_and_set_alias(
            "live", strong, model_id, ChangeAudit(None)
        )

    with ThreadPoolExecutor(6) as pool:
        [winner] = filter(None, pool.map(swap_alias, [weak, other] * 3))
    assert service.get_alias("live") == winner
