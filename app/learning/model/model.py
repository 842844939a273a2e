"""A trained model: fitted features, an ensemble of networks and a target encoding."""

from collections.abc import Buffer
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self
from zipfile import ZipFile

import numpy as np

from app.core.arrays import Float64Array, NetworkInputs
from app.core.engine.network import Network
from app.core.losses import Objective, Task
from app.core.metrics import MetricInputs
from app.learning.model import serialization
from app.learning.model.drift_profile import DriftProfile
from app.learning.model.fingerprints import TrainingRowHashes
from app.learning.model.labels import Labels
from app.learning.model.serialization import Manifest
from app.learning.schemas.results import Scores
from app.learning.schemas.spec import Spec
from app.schemas import Schema, omit_if_none
from app.tables.features import FeatureTransformer
from app.tables.formats import ColumnFormat, TableFormat
from app.tables.target import Target
from app.tables.vocabulary import Label


class ModelCard(Schema):
    task: Task
    target: list[str]
    classes: list[Label] | None = omit_if_none()
    positive_class: Label | None = omit_if_none()
    threshold: float | None = omit_if_none()
    """The positive class is predicted if its probability exceeds this."""
    columns: list[ColumnFormat]
    """The columns that an input row must have."""
    layers: list[int]
    """The number of inputs, then the number of units in each layer of a member."""
    parameters: int
    scores: Scores | None
    spec: Spec


@dataclass(frozen=True, eq=False)
class Model:
    spec: Spec
    features: FeatureTransformer
    target: Target
    network: Network
    row_hashes: TrainingRowHashes
    threshold: float = 0.5
    scores: Scores | None = None
    background: NetworkInputs | None = None
    """The synthetic rows that explanations compare with. Older model files have none."""
    drift_profile: DriftProfile | None = None
    """None for a model of an earlier release, or of a cancelled job."""

    @cached_property
    def objective(self) -> Objective:
        return self.spec.build_objective()

    @cached_property
    def labelled_table_format(self) -> TableFormat:
        """The format of evaluation data, whose targets are parsed as strictly as its inputs."""
        table_format = self.features.table_format
        targets = [name for name in self.target.columns if name in table_format.column_formats]
        return table_format.replace(required_columns=table_format.required_columns + targets)

    @property
    def card(self) -> ModelCard:
        column_formats = self.features.table_format.column_formats
        layers = chain.from_iterable(self.network.members)
        return ModelCard(
            task=self.target.task,
            target=self.target.columns,
            classes=self.target.classes,
            positive_class=self.spec.positive_class,
            threshold=self.threshold if self.target.task == "binary" else None,
            columns=[column_formats[name] for name in self.features.required_columns],
            layers=self.network.layer_sizes,
            parameters=sum(layer.kernel.size + layer.bias.size for layer in layers),
            scores=self.scores,
            spec=self.spec,
        )

    def compute_outputs(self, inputs: NetworkInputs, thread_count: int = 1) -> Float64Array:
        """Return [rows, outputs], in the representation that the loss takes."""
        return self.order_quantiles(self.network.predict(inputs, thread_count))

    def order_quantiles(self, outputs: Float64Array) -> Float64Array:
        """Prevent quantile crossing: the k-th lowest quantile gets the k-th lowest output."""
        if quantiles := self.objective.quantiles:
            quantile_ranks = np.argsort(quantiles).argsort()
            outputs = np.sort(outputs, axis=1).take(quantile_ranks, axis=1)
        return outputs

    def build_metric_inputs(self, labels: Labels, outputs: Float64Array) -> MetricInputs:
        task = self.target.task
        costs = self.spec.costs.to_error_costs() if self.spec.costs else None
        return MetricInputs(
            task,
            self.objective,
            labels.y,
            outputs[None],
            labels.weights,
            self.threshold,
            costs=costs,
        )

    def to_bytes(self) -> bytes:
        manifest = Manifest(
            spec=self.spec,
            features=self.features,
            target=self.target,
            threshold=self.threshold,
            scores=self.scores,
        )
        return serialization.serialize_model(
            manifest, self.network, self.row_hashes, self.background, self.drift_profile
        )

    @classmethod
    def from_bytes(cls, data: Buffer) -> Self:
        """Load a stored model, ignoring size limits. Use `load_imported_model` for an upload."""
        with serialization.open_archive(data) as archive:
            return cls.from_archive(archive, serialization.read_manifest(archive))

    @classmethod
    def from_archive(cls, archive: ZipFile, manifest: Manifest) -> Self:
        network, row_hashes, background = serialization.read_weights(archive, manifest)
        return cls(
            spec=manifest.spec,
            features=manifest.features,
            target=manifest.target,
            network=network,
            row_hashes=row_hashes,
            threshold=manifest.threshold,
            scores=manifest.scores,
            background=background,
            drift_profile=serialization.read_profile(archive, manifest),
        )
