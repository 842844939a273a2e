"""Recommends an output activation, a loss and a metric."""

from typing import Annotated

from fastapi import Query

from app.api.routing import create_router
from app.api.schemas.advice import Advice, AdviceQuery
from app.core.compatibility import PAIRS, recommend_loss
from app.core.engine.activations import ACTIVATIONS
from app.core.engine.optimizers import OPTIMIZERS
from app.core.engine.schedules import SCHEDULES
from app.core.metrics import list_metrics

router = create_router("Losses")


@router.get("/v1/advice")
async def get_advice(query: Annotated[AdviceQuery, Query()]) -> Advice:
    """Recommend an output activation, a loss and a metric for a task, with the reason."""
    recommendation = recommend_loss(query.task, query.labels, query.outliers)
    return Advice(
        output_activation=recommendation.output_activation,
        loss=recommendation.loss,
        metric=recommendation.metric,
        reason=recommendation.reason,
        pairs=PAIRS[query.task],
        metrics=list_metrics(query.task),
        optimizers=list(OPTIMIZERS),
        activations=list(ACTIVATIONS),
        schedules=list(SCHEDULES),
    )
