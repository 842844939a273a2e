"""Creates, moves and rolls back model aliases, and promotes a model only if it is better."""

from dataclasses import dataclass
from typing import NamedTuple

from pydantic import Field

from app.exceptions import ConflictError, NotFoundError
from app.learning.evaluation.compatibility import collect_input_warnings, list_output_differences
from app.learning.evaluation.evaluate import EvaluationOptions
from app.learning.scoring import ReferenceComparison
from app.schemas import Note, Schema
from app.services.evaluation import EvaluationService
from app.services.table_sources import DatasetReference
from app.store.repositories.aliases import (
    AliasAction,
    AliasRecord,
    AliasRepository,
    ChangeAudit,
)
from app.store.repositories.models import ModelRepository

__all__ = [
    "AliasAction",
    "AliasRecord",
    "AliasService",
    "AliasUpdate",
    "ModelComparison",
    "NotBetterError",
    "PromotionCondition",
]


@dataclass(frozen=True)
class PromotionCondition:
    """The rows on which a model must be better than the alias's current model."""

    dataset_id: str
    cluster_by: str | None = None
    assume_unseen: bool = False


class ModelComparison(Schema):
    """The paired comparison of a model with the model that an alias pointed to."""

    dataset: str = Field(description="The id in `if_better_on`.")
    model_id: str = Field(description="The candidate model.")
    reference_model_id: str = Field(description="The alias's model at the time.")
    loss: str = Field(description="The name of the candidate's loss, which scored both models.")
    value: float = Field(description="The candidate's mean loss.")
    n: int = Field(description="The number of compared rows.")
    excluded_rows: int = Field(description="Labelled rows that either model had already seen.")
    cluster_by: str | None = Field(description="As in the request.")
    assume_unseen: bool = Field(description="As in the request.")
    reference: ReferenceComparison = Field(description="The reference's loss, and the verdict.")


class NotBetterError(ConflictError):
    def __init__(self, alias: str, comparison: ModelComparison, warnings: list[Note]) -> None:
        reference = comparison.reference
        super().__init__(
            "not_better",
            f"The alias '{alias}' was not moved: the verdict is '{reference['verdict']}'. On "
            f"{comparison.n:,} rows, the {comparison.loss} of '{comparison.model_id}' is "
            f"{comparison.value:.6g}, and that of the current model is {reference['value']:.6g}.",
        )
        self.comparison = comparison
        self.warnings = warnings


class AliasUpdate(NamedTuple):
    record: AliasRecord
    warnings: list[Note]


class AliasService:
    """All methods block. A `model_name` is a model id or an alias.

    `key_name` names the API key of the request, for the change log.
    """

    def __init__(
        self, aliases: AliasRepository, models: ModelRepository, evaluation: EvaluationService
    ) -> None:
        self._aliases = aliases
        self._models = models
        self._evaluation = evaluation

    def get_alias(self, alias: str) -> AliasRecord:
        return self._aliases.get_alias(alias)

    def list_aliases(self) -> list[AliasRecord]:
        return self._aliases.list_aliases()

    def set_alias(
        self, alias: str, model_name: str, *, force: bool, key_name: str | None
    ) -> AliasUpdate:
        model_id = self._models.resolve_id(model_name)
        while True:  # Another iteration means that a concurrent request changed the alias.
            current = self._aliases.find_alias(alias)
            if current and current.model_id == model_id:
                return AliasUpdate(current, [])
            is_forced, warnings = False, list[Note]()
            if current:
                is_forced, warnings = self._check_replacement(current, model_id, force)
            expected_id = current.model_id if current else None
            audit = ChangeAudit(key_name, is_forced)
            if record := self._aliases.compare_and_set_alias(alias, expected_id, model_id, audit):
                return AliasUpdate(record, warnings)

    def promote_model(
        self,
        alias: str,
        model_name: str,
        condition: PromotionCondition,
        *,
        force: bool,
        key_name: str | None,
    ) -> AliasUpdate:
        """Move the alias only if the model is better, and only from the model it was compared with.

        Repeating a successful call changes nothing, and succeeds.
        """
        model_id = self._models.resolve_id(model_name)
        current = self._aliases.find_alias(alias)
        if current is None:
            raise NotFoundError(
                "alias_not_found",
                f"The alias '{alias}' does not exist, so `if_better_on` has no model to compare "
                "with. Check the name, or create the alias without `if_better_on`.",
            )
        if _is_promoted(current, model_id, condition):
            return AliasUpdate(current, [])
        is_forced, input_warnings = self._check_replacement(current, model_id, force)
        comparison, warnings = self._compare_models(model_id, current.model_id, condition)
        if comparison.reference["verdict"] != "better":
            raise NotBetterError(alias, comparison, warnings)

        audit = ChangeAudit(key_name, is_forced, comparison.model_dump(mode="json"))
        record = self._aliases.compare_and_set_alias(alias, current.model_id, model_id, audit)
        record = record or self._aliases.get_alias(alias)
        if not _is_promoted(record, model_id, condition):
            raise ConflictError(
                "alias_moved",
                f"Another request moved the alias '{alias}' from '{current.model_id}' to "
                f"'{record.model_id}' during the comparison. Retry, to compare with that model.",
            )
        return AliasUpdate(record, warnings + input_warnings)

    def roll_back_alias(self, alias: str, key_name: str | None) -> AliasRecord:
        return self._aliases.roll_back_alias(alias, ChangeAudit(key_name))

    def delete_alias(self, alias: str) -> None:
        self._aliases.delete_alias(alias)

    def _check_replacement(
        self, current: AliasRecord, model_id: str, force: bool
    ) -> tuple[bool, list[Note]]:
        """Return whether the move needs `force`, and its warnings. Raise if it lacks `force`."""
        current_card, card = map(self._models.get_card, (current.model_id, model_id))
        differences = list_output_differences(current_card, card)
        if differences and not force:
            raise ConflictError(
                "incompatible_model",
                f"Moving the alias '{current.name}' to '{model_id}' would break its clients: "
                f"{'; '.join(differences)}. Use another alias, or set `force`.",
            )
        return bool(differences), collect_input_warnings(current_card, card)

    def _compare_models(
        self, model_id: str, reference_id: str, condition: PromotionCondition
    ) -> tuple[ModelComparison, list[Note]]:
        options = EvaluationOptions(
            reference=reference_id,
            cluster_by=condition.cluster_by,
            assume_unseen=condition.assume_unseen,
            metrics=[],
            worst=0,
        )
        evaluation = self._evaluation.evaluate_model(
            self._evaluation.load_model(model_id), DatasetReference(condition.dataset_id), options
        )
        field_names = ModelComparison.model_fields
        comparison = ModelComparison.model_validate(
            {name: value for name, value in evaluation.items() if name in field_names}
            | {"dataset": condition.dataset_id}
            | options.model_dump(include={"cluster_by", "assume_unseen"})
        )
        return comparison, evaluation["warnings"]


def _is_promoted(record: AliasRecord, model_id: str, condition: PromotionCondition) -> bool:
    """Whether the latest change of the alias promoted `model_id` under `condition`."""
    comparison = record.changes[-1].comparison if record.changes else None
    if record.model_id != model_id or comparison is None:
        return False
    fields = comparison["dataset"], comparison["cluster_by"], comparison["assume_unseen"]
    return PromotionCondition(*fields) == condition
