"""Loops for the losses that sum over the classes of a row.

`p` and `gradient` are [rows, classes], and `losses` is [rows]. Unless stated, `y` and the scratch
array `terms` are flat, [rows * classes].
"""

from app.core.arrays import Float64Array
from app.core.jit import subroutine
from app.core.losses import categorical, codes, row_ops
from app.core.losses.regression import EPSILON
from app.core.losses.row_ops import flatten
from app.core.losses.vector_math import add_reassociable, clip, exp, log


@subroutine
def compute_softmax_numerators(
    logits: Float64Array, shifted: Float64Array, exponentials: Float64Array
) -> None:
    """Fill `shifted` with `logits` minus the row maximum, and `exponentials` with exp(shifted)."""
    for r in range(len(logits)):
        row_ops.subtract_max(logits[r], shifted[r])
    source, destination = flatten(shifted), flatten(exponentials)
    for i in range(len(source)):
        destination[i] = exp(source[i])


@subroutine
def compute_index_crossentropy(
    y: Float64Array,
    p: Float64Array,
    losses: Float64Array,
    gradient: Float64Array,
    totals: Float64Array,
) -> None:
    """The fast path of `compute_loss_from_logits` for class indices `y` [rows, 1]."""
    for r in range(len(p)):
        label = int(y[r, 0])
        losses[r] = gradient[r, label]
        totals[r] = total = row_ops.sum_row(p[r])
        for j in range(p.shape[1]):
            p[r, j] = gradient[r, j] = p[r, j] * (1 / total)
        gradient[r, label] -= 1
    for r in range(len(p)):
        losses[r] = categorical.compute_crossentropy(1.0, losses[r] - log(totals[r]))[0]


@subroutine
def compute_loss_from_logits(
    code: int,
    gamma: float,
    y: Float64Array,
    p: Float64Array,
    losses: Float64Array,
    gradient: Float64Array,
    terms: Float64Array,
) -> None:
    """Compute the softmax `p`, `losses` and the gradient with respect to the logits.

    On entry, `gradient` and `p` hold the two results of `compute_softmax_numerators`.
    """
    for r in range(len(p)):
        log_total = log(row_ops.normalize_row(p[r]))
        for j in range(p.shape[1]):
            gradient[r, j] -= log_total
    _compute_loss_from_log_probabilities(code, gamma, y, losses, gradient, terms)
    for r in range(len(p)):
        total = row_ops.sum_row(gradient[r])
        for j in range(p.shape[1]):
            gradient[r, j] -= total * p[r, j]


@subroutine
def compute_loss_from_predictions(
    code: int,
    gamma: float,
    y: Float64Array,
    p: Float64Array,
    losses: Float64Array,
    gradient: Float64Array,
    terms: Float64Array,
) -> None:
    """As in Keras, a row of `p` is normalized before it is clipped, except for KL divergence."""
    is_normalized, derivatives = code != codes.KL_DIVERGENCE, flatten(gradient)
    for r in range(len(p)):
        factor = 1 / row_ops.sum_row(p[r]) if is_normalized else 1.0
        for j in range(p.shape[1]):
            gradient[r, j] = p[r, j] * factor
    for i in range(len(derivatives)):
        derivatives[i] = log(clip(derivatives[i], EPSILON, 1 - EPSILON))
    _compute_loss_from_log_probabilities(code, gamma, y, losses, gradient, terms)
    for r in range(len(p)):
        factor = 1 / row_ops.sum_row(p[r]) if is_normalized else 1.0
        total = 0.0
        for j in range(p.shape[1]):
            is_unclipped = EPSILON <= p[r, j] * factor <= 1 - EPSILON
            total = add_reassociable(total, gradient[r, j] if is_unclipped else 0.0)
            gradient[r, j] = gradient[r, j] / p[r, j] if is_unclipped else 0.0
        if is_normalized:
            for j in range(p.shape[1]):
                gradient[r, j] -= total * factor


@subroutine
def _compute_loss_from_log_probabilities(
    code: int,
    gamma: float,
    y: Float64Array,
    losses: Float64Array,
    gradient: Float64Array,
    terms: Float64Array,
) -> None:
    """`gradient` holds log(p) on entry, and the gradient with respect to log(p) on return."""
    class_count, derivatives = gradient.shape[1], flatten(gradient)
    if code == codes.CATEGORICAL_CROSSENTROPY:
        for i in range(len(derivatives)):
            terms[i], derivatives[i] = categorical.compute_crossentropy(y[i], derivatives[i])
    elif code == codes.CATEGORICAL_FOCAL:
        for i in range(len(derivatives)):
            terms[i], derivatives[i] = categorical.compute_focal_crossentropy(
                y[i], derivatives[i], gamma
            )
    else:
        for i in range(len(derivatives)):
            terms[i], derivatives[i] = categorical.compute_kl_divergence(y[i], derivatives[i])
    for r in range(len(losses)):
        losses[r] = row_ops.sum_row(terms[r * class_count : (r + 1) * class_count])
