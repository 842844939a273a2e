"""Options of the prediction route."""

from typing import Annotated, Literal

from pydantic import Field

from app.exceptions import InvalidInputError
from app.learning.explanation.explain import ExplanationRequest
from app.schemas import Schema
from app.tables.vocabulary import Label


class PredictionOptions(Schema):
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    """Overrides the model's decision threshold."""
    format: Literal["json", "csv"] | None = None
    """The response format. Defaults to CSV with `Accept: text/csv`, and otherwise to JSON."""
    explain: Annotated[int, Field(ge=1)] | None = None
    """Adds the contributions of this many of each row's most influential columns."""
    explain_output: str | Label | None = None
    """The class, target or quantile that `explain` explains. Defaults to the positive or the most
    probable class, the first target, or the quantile nearest 0.5."""
    explain_rows: Annotated[int, Field(ge=1)] | None = None
    """Explains only this many leading rows. All rows are still predicted."""

    def build_explanation_request(self) -> ExplanationRequest | None:
        if self.explain is not None:
            return ExplanationRequest(self.explain, self.explain_output, self.explain_rows)
        if self.explain_output is not None or self.explain_rows is not None:
            name = "explain_rows" if self.explain_rows else "explain_output"
            raise InvalidInputError(
                "conflicting_fields",
                f"`{name}` requires `explain`. Add `explain`, the number of columns to return for "
                f"each row, or omit `{name}`.",
            )
        return None
