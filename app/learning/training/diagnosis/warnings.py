"""Warnings about a finished job that are independent of its verdict."""

from collections.abc import Iterator

from app.formatting import format_count
from app.learning.training.diagnosis.context import DiagnosisContext
from app.schemas import Note

# Fractions of one hidden layer's units. In a good deep model, nearly half may be dead.
_MAX_DEAD_FRACTION = 2 / 3
_MAX_SATURATED_FRACTION = 1 / 2

_MIN_UPDATE_COUNT = 200
_RECOMMENDED_BATCH_SIZE = 32
_LARGE_BATCH_SIZE = 128


def collect_training_warnings(context: DiagnosisContext) -> list[Note]:
    return [*_detect_inactive_units(context), *_detect_few_updates(context)]


def _detect_inactive_units(context: DiagnosisContext) -> Iterator[Note]:
    spec, health = context.spec, context.unit_health
    fix = "set `features` to 'standard'" if spec.features == "raw" else "lower the learning rate"
    if health.dead_fraction > _MAX_DEAD_FRACTION:
        yield Note(
            code="dead_units",
            detail=f"{health.dead_fraction:.0%} of the units in one hidden layer are dead: they "
            "are inactive for every sampled row, so they no longer learn. Use the activation "
            f"'leaky_relu', or {fix}.",
        )
    if health.saturated_fraction > _MAX_SATURATED_FRACTION:
        yield Note(
            code="saturated_units",
            detail=f"{health.saturated_fraction:.0%} of the units in one hidden layer are "
            f"saturated: their {spec.model.activation} output is at its limit for nearly every "
            f"row, so they hardly learn. Use the activation 'relu', or {fix}.",
        )


def _detect_few_updates(context: DiagnosisContext) -> Iterator[Note]:
    spec, row_count = context.spec, context.training_row_count
    batch_size = min(spec.get_batch_row_count(row_count), row_count)
    update_count = spec.epochs * context.updates_per_epoch
    if update_count < _MIN_UPDATE_COUNT and batch_size >= _LARGE_BATCH_SIZE:
        yield Note(
            code="few_updates",
            detail=f"With {batch_size:,} rows per batch, the job makes only "
            f"{format_count(update_count, 'weight update')} in "
            f"{format_count(spec.epochs, 'epoch')}. A `batch_size` of {_RECOMMENDED_BATCH_SIZE} "
            f"makes {batch_size // _RECOMMENDED_BATCH_SIZE:,} times as many from the same rows.",
        )
