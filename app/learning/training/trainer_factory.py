"""Translates a spec into the engine's initial network and training configuration."""

from functools import cached_property

import numpy as np

from app.core.arrays import Float64Array
from app.core.engine.allocation import get_evaluated_rows
from app.core.engine.config import TrainingConfig, TrainingData
from app.core.engine.network import Layer, Network, initialize_layers
from app.core.engine.optimizers import OPTIMIZERS
from app.core.engine.schedules import SCHEDULES
from app.core.engine.trainer import Trainer
from app.core.losses import Scaling
from app.learning.model.labels import Labels
from app.learning.planning.prepared_data import PreparedData
from app.learning.schemas.spec import Spec
from app.learning.training.checkpoint import Tensors

_MIN_CLASS_PRIOR = 1e-6


class TrainerFactory:
    """Holds the data that all runs of a job share: search trials, the main run and probes."""

    def __init__(self, spec: Spec, prepared_data: PreparedData) -> None:
        self.prepared_data = prepared_data
        self.objective = objective = spec.build_objective()
        self.training_data = prepared_data.build_training_data(spec.model.members)
        self._layer_sizes = spec.get_layer_sizes(prepared_data.features, prepared_data.target)
        labels = prepared_data.labels.take(prepared_data.training_rows)
        output_count = self._layer_sizes[-1]
        self.baseline = objective.compute_baseline(labels.y, labels.weights, output_count)
        """The best constant prediction, and its loss on the training rows."""
        if spec.features == "raw":
            self._scaling = Scaling(np.ones(output_count), np.zeros(output_count), 1.0)
        else:
            self._scaling = objective.compute_scaling(labels.y, labels.weights, output_count)

    @cached_property
    def evaluated_labels(self) -> Labels:
        """The labels of the rows that a trainer predicts after each epoch."""
        row_indices, _ = get_evaluated_rows(self.training_data)
        return self.prepared_data.labels.take(row_indices.astype(int))

    def create_trainer(
        self,
        spec: Spec,
        checkpoint_tensors: Tensors,
        initial_network: Network | None = None,
        training_data: TrainingData | None = None,
    ) -> Trainer:
        """Resume from `checkpoint_tensors` unless it is empty. Probes override the defaults."""
        return Trainer(
            initial_network or self._create_network(spec),
            training_data or self.training_data,
            self._build_config(spec),
            checkpoint_tensors or None,
        )

    def _create_network(self, spec: Spec) -> Network:
        if start_model := self.prepared_data.job_inputs.start_model:
            return start_model.network
        model = spec.model
        if model.initial_weights is None:
            members = [
                initialize_layers(self._layer_sizes, model.initializer, spec.seed, member_index)
                for member_index in range(model.members)
            ]
        else:
            layers = [
                Layer(np.array(layer.kernel, np.float32), np.array(layer.bias, np.float32))
                for layer in model.initial_weights
            ]
            members = [layers] * model.members
        scale, shift, _ = self._scaling
        if spec.features == "auto" and model.output_activation in ("sigmoid", "softmax"):
            shift = self._compute_prior_logits()
        return Network(members, model.activation, model.output_activation, scale, shift)

    def _compute_prior_logits(self) -> Float64Array:
        """Starting from the class priors keeps the probabilities of a rare class calibrated."""
        priors = np.clip(self.baseline.prediction, _MIN_CLASS_PRIOR, 1 - _MIN_CLASS_PRIOR)
        return np.log(priors / (1 - priors) if self.objective.output == "sigmoid" else priors)

    def _build_config(self, spec: Spec) -> TrainingConfig:
        optimizer, schedule, early_stopping = spec.optimizer, spec.schedule, spec.early_stopping
        return TrainingConfig(
            objective=self.objective,
            optimizer=optimizer.name,
            optimizer_params=optimizer.model_dump(include={*OPTIMIZERS[optimizer.name].defaults}),
            schedule=schedule.name,
            schedule_params=schedule.model_dump(include={*SCHEDULES[schedule.name].defaults}),
            warmup_epochs=schedule.warmup_epochs,
            epochs=spec.epochs,
            batch_size=spec.get_batch_row_count(len(self.training_data.inputs)),
            shuffle=spec.shuffle,
            seed=spec.seed,
            dropout=spec.model.dropout,
            weight_decay=optimizer.weight_decay or 0,
            input_l1=optimizer.input_l1 or 0,
            clip_norm=optimizer.clip_norm,
            clip_value=optimizer.clip_value,
            lazy_sparse_updates=optimizer.lazy_sparse_updates,
            patience=early_stopping.patience if early_stopping else None,
            min_delta=early_stopping.min_delta if early_stopping else 0,
            gradient_scale=self._scaling.gradient_scale,
            baseline_loss=self.baseline.value,
            keep_predictions=bool(spec.metrics),
        )
