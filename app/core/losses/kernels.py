"""Kernels for the output activation and the loss of a block of rows.

All arrays are C-contiguous float64. `logits` (the input of any output activation), `predictions`
and `gradient` are [rows, outputs], `losses` is [rows], and `scratch` is [2, >= rows * outputs].
`y` is [rows, outputs], or [rows, 1] for class indices or the common target of several quantiles.

Dispatch on the loss happens outside the loops, which run over flat arrays where possible, so that
they vectorize for any number of outputs.
"""

from app.core.arrays import Float64Array
from app.core.jit import inlined, kernel, subroutine
from app.core.losses import binary, codes, elementwise_kernels, geometric, row_ops, softmax_kernels
from app.core.losses.codes import EXPONENTIAL, LINEAR, SIGMOID, SOFTMAX
from app.core.losses.row_ops import flatten
from app.core.losses.vector_math import exp


@kernel
def apply_output_activation(
    output_code: int, logits: Float64Array, predictions: Float64Array
) -> None:
    flat_logits, p = flatten(logits), flatten(predictions)
    if output_code == SOFTMAX:
        for r in range(len(logits)):
            row_ops.subtract_max(logits[r], predictions[r])
    else:
        for i in range(len(p)):
            z = flat_logits[i]
            p[i] = binary.convert_logit(z)[0] if output_code == SIGMOID else z
    if output_code >= SOFTMAX:  # SOFTMAX or EXPONENTIAL
        for i in range(len(p)):
            p[i] = exp(p[i])
    if output_code == SOFTMAX:
        for r in range(len(logits)):
            row_ops.normalize_row(predictions[r])


@kernel
def compute_loss_from_predictions(
    loss_code: int,
    params: Float64Array,
    y: Float64Array,
    predictions: Float64Array,
    losses: Float64Array,
    gradient: Float64Array,
    scratch: Float64Array,
) -> None:
    """Fill `losses`, and `gradient` with respect to `predictions`."""
    output_count, p = predictions.shape[1], flatten(predictions)
    targets = flatten(y)
    if row_ops.needs_target_expansion(loss_code, params, y, output_count):
        targets = scratch[0]
        row_ops.expand_targets(loss_code, params, y, output_count, targets)
    if loss_code < codes.CATEGORICAL_CROSSENTROPY:
        terms = losses if output_count == 1 else scratch[1]
        elementwise_kernels.compute_loss_from_predictions(
            loss_code, params, targets, p, terms, flatten(gradient)
        )
        if output_count > 1:
            elementwise_kernels.average_over_outputs(terms, losses, gradient)
    elif loss_code <= codes.KL_DIVERGENCE:
        softmax_kernels.compute_loss_from_predictions(
            loss_code,
            params[codes.SCALAR_PARAM],
            targets,
            predictions,
            losses,
            gradient,
            scratch[1],
        )
    else:
        for r in range(len(losses)):
            target, row = targets[r * output_count : (r + 1) * output_count], predictions[r]
            if loss_code == codes.QUADRATIC_COST:
                losses[r] = geometric.compute_quadratic_cost(target, row, gradient[r])
            elif loss_code == codes.EUCLIDEAN_DISTANCE:
                losses[r] = geometric.compute_euclidean_distance(target, row, gradient[r])
            else:
                losses[r] = geometric.compute_cosine_similarity(target, row, gradient[r])


@kernel
def compute_loss_from_logits(
    loss_code: int,
    params: Float64Array,
    output_code: int,
    y: Float64Array,
    logits: Float64Array,
    predictions: Float64Array,
    losses: Float64Array,
    gradient: Float64Array,
    scratch: Float64Array,
) -> None:
    """Fill `predictions`, `losses`, and `gradient` with respect to `logits`.

    A loss fused with its matching activation derives logarithms from `logits`, without clipping.
    """
    output_count = logits.shape[1]
    if output_code != _get_fused_output_code(loss_code):
        apply_output_activation(output_code, logits, predictions)
        compute_loss_from_predictions(loss_code, params, y, predictions, losses, gradient, scratch)
        if output_code != LINEAR:
            _backpropagate_activation(output_code, predictions, gradient)
        return

    if output_code == SOFTMAX:
        softmax_kernels.compute_softmax_numerators(logits, gradient, predictions)
        has_hard_labels = y.shape[1] < output_count and params[codes.SMOOTHING_PARAM] == 0
        if has_hard_labels and loss_code == codes.CATEGORICAL_CROSSENTROPY:
            softmax_kernels.compute_index_crossentropy(y, predictions, losses, gradient, scratch[1])
            return
    targets = flatten(y)
    if row_ops.needs_target_expansion(loss_code, params, y, output_count):
        targets = scratch[0]
        row_ops.expand_targets(loss_code, params, y, output_count, targets)
    if output_code == SOFTMAX:
        softmax_kernels.compute_loss_from_logits(
            loss_code,
            params[codes.SCALAR_PARAM],
            targets,
            predictions,
            losses,
            gradient,
            scratch[1],
        )
    else:
        terms = losses if output_count == 1 else scratch[1]
        elementwise_kernels.compute_loss_from_logits(
            loss_code,
            params,
            targets,
            flatten(logits),
            flatten(predictions),
            terms,
            flatten(gradient),
        )
        if output_count > 1:
            elementwise_kernels.average_over_outputs(terms, losses, gradient)


@inlined
def _get_fused_output_code(loss_code: int) -> int:
    """Return the code of the output activation that the loss fuses with, or -1."""
    if loss_code < codes.POISSON or loss_code > codes.KL_DIVERGENCE:
        return -1
    if loss_code <= codes.TWEEDIE:
        return EXPONENTIAL
    return SIGMOID if loss_code <= codes.BINARY_FOCAL else SOFTMAX


@subroutine
def _backpropagate_activation(
    output_code: int, predictions: Float64Array, gradient: Float64Array
) -> None:
    """Convert `gradient` from d(loss) / d(predictions) to d(loss) / d(logits), in place."""
    p, derivatives = flatten(predictions), flatten(gradient)
    for i in range(len(p)):
        derivatives[i] *= p[i] * (1 - p[i]) if output_code == SIGMOID else p[i]
    if output_code == SOFTMAX:
        for r in range(len(gradient)):
            total = row_ops.sum_row(gradient[r])
            for j in range(gradient.shape[1]):
                gradient[r, j] -= total * predictions[r, j]
