"""Loops for elementwise losses. Unless stated, arrays are flat, [rows * outputs]."""

from app.core.arrays import Float64Array
from app.core.jit import subroutine
from app.core.losses import binary, codes, counts, regression, row_ops
from app.core.losses.regression import EPSILON
from app.core.losses.row_ops import flatten
from app.core.losses.vector_math import clip, exp, log


@subroutine
def compute_loss_from_predictions(
    code: int,
    params: Float64Array,
    y: Float64Array,
    p: Float64Array,
    terms: Float64Array,
    derivatives: Float64Array,
) -> None:
    """Fill `terms` with the loss of each element, and `derivatives` with d(term) / d(p)."""
    size, scalar_param = len(p), params[codes.SCALAR_PARAM]
    if code == codes.SQUARED_ERROR:
        for i in range(size):
            terms[i], derivatives[i] = regression.compute_squared_error(y[i], p[i])
    elif code == codes.ABSOLUTE_ERROR:
        for i in range(size):
            terms[i], derivatives[i] = regression.compute_absolute_error(y[i], p[i])
    elif code == codes.PERCENTAGE_ERROR:
        for i in range(size):
            terms[i], derivatives[i] = regression.compute_percentage_error(y[i], p[i])
    elif code == codes.SQUARED_LOG_ERROR:
        for i in range(size):
            terms[i], derivatives[i] = regression.compute_squared_log_error(y[i], p[i])
    elif code == codes.HUBER:
        for i in range(size):
            terms[i], derivatives[i] = regression.compute_huber(y[i], p[i], scalar_param)
    elif code == codes.LOG_COSH:
        for i in range(size):
            terms[i], derivatives[i] = regression.compute_log_cosh(y[i], p[i])
    elif code == codes.PINBALL:
        # `derivatives` holds the quantile of each element until it is overwritten.
        row_ops.tile_values(params[codes.LIST_PARAM :], derivatives)
        for i in range(size):
            terms[i], derivatives[i] = regression.compute_pinball(
                y[i], p[i], quantile=derivatives[i]
            )
    elif code == codes.HINGE:
        for i in range(size):
            terms[i], derivatives[i] = binary.compute_hinge(y[i], p[i])
    elif code == codes.SQUARED_HINGE:
        for i in range(size):
            terms[i], derivatives[i] = binary.compute_squared_hinge(y[i], p[i])
    elif code == codes.POISSON:
        for i in range(size):
            terms[i], derivative = counts.compute_poisson(y[i], p[i], log(p[i] + EPSILON))
            derivatives[i] = (derivative + EPSILON) / (p[i] + EPSILON)
    elif code == codes.TWEEDIE:
        for i in range(size):
            terms[i], derivative = counts.compute_tweedie(y[i], p[i], log(p[i]), scalar_param)
            derivatives[i] = derivative / p[i]
    elif code == codes.BINARY_CROSSENTROPY:
        for i in range(size):
            clipped = clip(p[i], EPSILON, 1 - EPSILON)
            terms[i], derivative = binary.compute_crossentropy(
                y[i], binary.convert_probability(clipped)
            )
            derivatives[i] = derivative / (clipped * (1 - clipped)) if clipped == p[i] else 0.0
    else:
        positive_weight, negative_weight = params[codes.LIST_PARAM], params[codes.LIST_PARAM + 1]
        for i in range(size):
            clipped = clip(p[i], EPSILON, 1 - EPSILON)
            bernoulli = binary.convert_probability(clipped)
            terms[i], derivative = binary.compute_focal_crossentropy(
                y[i], bernoulli, scalar_param, positive_weight, negative_weight
            )
            derivatives[i] = derivative / (clipped * (1 - clipped)) if clipped == p[i] else 0.0


@subroutine
def compute_loss_from_logits(
    code: int,
    params: Float64Array,
    y: Float64Array,
    logits: Float64Array,
    p: Float64Array,
    terms: Float64Array,
    derivatives: Float64Array,
) -> None:
    """Fill `p`, `terms` and d(term) / d(logit), fused with the sigmoid or the exponential."""
    size, scalar_param = len(p), params[codes.SCALAR_PARAM]
    if code == codes.BINARY_CROSSENTROPY:
        for i in range(size):
            bernoulli = binary.convert_logit(logits[i])
            terms[i], derivatives[i] = binary.compute_crossentropy(y[i], bernoulli)
            p[i] = bernoulli[0]
    elif code == codes.BINARY_FOCAL:
        positive_weight, negative_weight = params[codes.LIST_PARAM], params[codes.LIST_PARAM + 1]
        for i in range(size):
            bernoulli = binary.convert_logit(logits[i])
            terms[i], derivatives[i] = binary.compute_focal_crossentropy(
                y[i], bernoulli, scalar_param, positive_weight, negative_weight
            )
            p[i] = bernoulli[0]
    elif code == codes.POISSON:
        for i in range(size):
            p[i] = mean = exp(logits[i])
            terms[i], derivatives[i] = counts.compute_poisson(y[i], mean, logits[i])
    else:
        for i in range(size):
            p[i] = mean = exp(logits[i])
            terms[i], derivatives[i] = counts.compute_tweedie(y[i], mean, logits[i], scalar_param)


@subroutine
def average_over_outputs(terms: Float64Array, losses: Float64Array, gradient: Float64Array) -> None:
    """Average `terms` into `losses` [rows], and scale `gradient` [rows, outputs] to match."""
    output_count = gradient.shape[1]
    for r in range(len(losses)):
        losses[r] = row_ops.sum_row(terms[r * output_count : (r + 1) * output_count]) / output_count
    derivatives = flatten(gradient)
    for i in range(len(derivatives)):
        derivatives[i] *= 1 / output_count
