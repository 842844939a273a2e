"""The definition of every loss. The loss endpoint, training and validation all use it."""

from app.core.losses import codes
from app.core.losses.definitions import Loss, Parameter, Range
from app.exceptions import InvalidInputError
from app.formatting import suggest_name

_UNIT_INTERVAL = Range(0, 1)
_NON_NEGATIVE = Range(0)
_SMOOTHING = Parameter(
    "label_smoothing",
    0.0,
    "The weight of the uniform distribution that is mixed into each label.",
    _UNIT_INTERVAL,
)
_GAMMA = Parameter(
    "gamma", 2.0, "The focusing exponent, which down-weights well-classified rows.", Range(0, 100)
)

_DEFINITIONS = (
    Loss(
        "mse",
        codes.SQUARED_ERROR,
        "Mean squared error. Estimates the mean; sensitive to outliers.",
        "mean((y - p)^2)",
        "linear",
        aliases=("mean_squared_error",),
    ),
    Loss(
        "mae",
        codes.ABSOLUTE_ERROR,
        "Mean absolute error. Estimates the median; robust to outliers.",
        "mean(|y - p|)",
        "linear",
        aliases=("mean_absolute_error",),
    ),
    Loss(
        "huber",
        codes.HUBER,
        "Quadratic for errors up to delta, linear above it.",
        "mean(e^2 / 2 if |e| <= delta else delta * (|e| - delta / 2)), e = y - p",
        "linear",
        parameters=(
            Parameter(
                "delta",
                1.0,
                "The error, in the target's unit, at which the loss becomes linear.",
                Range(0, is_open=True),
            ),
        ),
    ),
    Loss(
        "log_cosh",
        codes.LOG_COSH,
        "A smooth approximation of the Huber loss.",
        "mean(log(cosh(y - p)))",
        "linear",
        aliases=("logcosh",),
    ),
    Loss(
        "mape",
        codes.PERCENTAGE_ERROR,
        "Mean absolute percentage error. Unbounded as y_true approaches zero.",
        "100 * mean(|y - p| / max(|y|, 1e-7))",
        "linear",
        aliases=("mean_absolute_percentage_error",),
    ),
    Loss(
        "msle",
        codes.SQUARED_LOG_ERROR,
        "Mean squared logarithmic error. Measures relative error.",
        "mean((log(1 + max(y, 1e-7)) - log(1 + max(p, 1e-7)))^2)",
        "exponential",
        targets=_NON_NEGATIVE,
        aliases=("mean_squared_logarithmic_error",),
    ),
    Loss(
        "quantile",
        codes.PINBALL,
        "The pinball loss. Estimates a quantile, or several for a prediction interval.",
        "mean(max(q * (y - p), (q - 1) * (y - p)))",
        "linear",
        parameters=(
            Parameter(
                "quantile",
                0.5,
                "The quantile q. With a list, y_pred has a column for each.",
                Range(0, 1, is_open=True),
                takes_list=True,
            ),
        ),
        aliases=("pinball",),
    ),
    Loss(
        "poisson",
        codes.POISSON,
        "For counts. Estimates the mean; the loss can be negative.",
        "mean(p - y * log(p + 1e-7))",
        "exponential",
        targets=_NON_NEGATIVE,
        predictions=_NON_NEGATIVE,
    ),
    Loss(
        "tweedie",
        codes.TWEEDIE,
        "The Tweedie deviance, for non-negative, skewed targets with many zeros.",
        "mean(2 * (y^(2-k) / ((1-k) * (2-k)) - y * p^(1-k) / (1-k) + p^(2-k) / (2-k)))",
        "exponential",
        targets=_NON_NEGATIVE,
        predictions=Range(0, is_open=True),
        parameters=(
            Parameter(
                "power",
                1.5,
                "The power k: 1 is Poisson, 2 is Gamma. If k >= 2, labels must be positive.",
                Range(1, 10),
            ),
        ),
    ),
    Loss(
        "binary_crossentropy",
        codes.BINARY_CROSSENTROPY,
        "For binary and multilabel classification.",
        "-mean(y * log(p) + (1 - y) * log(1 - p))",
        "sigmoid",
        "binary",
        _UNIT_INTERVAL,
        _UNIT_INTERVAL,
        (_SMOOTHING,),
        aliases=("bce",),
    ),
    Loss(
        "binary_focal_crossentropy",
        codes.BINARY_FOCAL,
        "Binary cross-entropy that down-weights well-classified rows, for imbalanced classes.",
        "-mean((1 - t)^gamma * (y * log(p) + (1 - y) * log(1 - p))), t = y * p + (1 - y) * (1 - p)",
        "sigmoid",
        "binary",
        _UNIT_INTERVAL,
        _UNIT_INTERVAL,
        (
            _GAMMA,
            Parameter("apply_class_balancing", False, "Whether to weight the classes by alpha."),
            Parameter(
                "alpha",
                0.25,
                "The positive class's weight; the negative class's is 1 - alpha.",
                _UNIT_INTERVAL,
            ),
            _SMOOTHING,
        ),
    ),
    Loss(
        "categorical_crossentropy",
        codes.CATEGORICAL_CROSSENTROPY,
        "For multiclass classification, with one-hot or soft labels.",
        "-sum(y * log(p))",
        "softmax",
        "one_hot",
        _UNIT_INTERVAL,
        _UNIT_INTERVAL,
        (_SMOOTHING,),
        aliases=("cce",),
    ),
    Loss(
        "sparse_categorical_crossentropy",
        codes.CATEGORICAL_CROSSENTROPY,
        "For multiclass classification, with class indices or names as labels.",
        "-log(p[y])",
        "softmax",
        "indices",
        predictions=_UNIT_INTERVAL,
        parameters=(
            _SMOOTHING,
            Parameter("ignore_class", None, "A label, such as -1, whose rows are not scored."),
        ),
    ),
    Loss(
        "categorical_focal_crossentropy",
        codes.CATEGORICAL_FOCAL,
        "Categorical cross-entropy that down-weights well-classified rows.",
        "-sum(alpha * (1 - p)^gamma * y * log(p))",
        "softmax",
        "one_hot",
        _UNIT_INTERVAL,
        _UNIT_INTERVAL,
        (
            _GAMMA,
            Parameter(
                "alpha", 0.25, "One weight, or one for each class.", _NON_NEGATIVE, takes_list=True
            ),
            _SMOOTHING,
        ),
    ),
    Loss(
        "kl_divergence",
        codes.KL_DIVERGENCE,
        "The Kullback-Leibler divergence of the predicted from the true distribution.",
        "sum(y * log(y / p))",
        "softmax",
        "one_hot",
        _UNIT_INTERVAL,
        _UNIT_INTERVAL,
        aliases=("kld", "kullback_leibler_divergence"),
    ),
    Loss(
        "hinge",
        codes.HINGE,
        "The maximum-margin loss, for scores whose sign is the predicted class.",
        "mean(max(1 - y * p, 0)), with y as -1 or 1",
        None,
        "binary",
        Range(-1, 1),
    ),
    Loss(
        "squared_hinge",
        codes.SQUARED_HINGE,
        "The hinge loss, squared.",
        "mean(max(1 - y * p, 0)^2), with y as -1 or 1",
        "linear",
        "binary",
        Range(-1, 1),
    ),
    Loss(
        "cosine_similarity",
        codes.COSINE_SIMILARITY,
        "Negated cosine similarity: -1 for equal directions, 1 for opposite ones.",
        "-sum(y * p) / (|y| * |p|)",
        None,
    ),
    Loss(
        "euclidean_distance",
        codes.EUCLIDEAN_DISTANCE,
        "The Euclidean distance between a row's predictions and its labels.",
        "sqrt(sum((y - p)^2))",
        "linear",
        "vectors",
    ),
    Loss(
        "quadratic_cost",
        codes.QUADRATIC_COST,
        "Half the squared Euclidean distance between a row's predictions and its labels.",
        "sum((y - p)^2) / 2",
        "linear",
        "vectors",
    ),
)

LOSSES = {loss.name: loss for loss in _DEFINITIONS}
LOSSES_BY_ANY_NAME = {name: loss for loss in _DEFINITIONS for name in (loss.name, *loss.aliases)}


def find_loss(name: str) -> Loss:
    """Return the loss with this name or alias, ignoring case, or raise `unknown_loss`."""
    if loss := LOSSES_BY_ANY_NAME.get(name.lower()):
        return loss
    hint = suggest_name(name, LOSSES_BY_ANY_NAME)
    raise InvalidInputError("unknown_loss", f"Unknown loss '{name[:100]}'. {hint}")
