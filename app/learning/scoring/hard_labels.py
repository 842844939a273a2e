"""Validates a `zero_one` request, whose predictions are class labels."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain

from app.config import get_settings
from app.core.arrays import Float64Array
from app.core.losses import Task
from app.core.metrics import METRICS, find_metric
from app.exceptions import InvalidInputError, LimitExceededError
from app.formatting import format_values
from app.learning.scoring.inputs import LossInputs, flatten_row_values
from app.learning.scoring.labels import (
    EncodedLabels,
    LabelArray,
    convert_to_class_indices,
    encode_labels,
    index_classes,
)
from app.learning.scoring.report_metrics import TABULAR_METRICS
from app.learning.scoring.row_weights import apply_class_weights, validate_weights
from app.learning.scoring.schemas import LossOptions, LossReport
from app.learning.scoring.validation import ValidatedRequest
from app.learning.scoring.zero_one import ZERO_ONE, HardLabelInputs, ZeroOneObjective
from app.schemas import Note
from app.tables.vocabulary import BOOLEAN_LITERALS, BOOLEAN_WORDS, Label, Vocabulary, format_label

_POSITIVE_CLASS_METRICS = [METRICS[name] for name in ("precision", "recall", "f1")]
_POLARITIES = BOOLEAN_WORDS | {"-1": 0, "0": 0, "1": 1, "n": 0, "y": 1}


def validate_hard_labels(inputs: LossInputs, options: LossOptions) -> ValidatedRequest:
    """Convert the labels to class indices. Without `classes`, these are all labels that occur."""
    _check_options(options)
    row_count = len(inputs.y_pred)
    fields = {"y_true": inputs.y_true, "y_pred": inputs.y_pred, "y_reference": inputs.y_reference}
    arrays = {
        field: _encode_classes(values, field, row_count, options.classes)
        for field, values in fields.items()
        if values is not None
    }
    known_labels = [*(options.classes or chain(*(array.labels for array in arrays.values())))]
    arrays = {field: _match_booleans(array, known_labels) for field, array in arrays.items()}
    true_labels = options.classes or arrays["y_true"].labels
    arrays = {field: _match_spelling(array, true_labels) for field, array in arrays.items()}
    classes = options.classes or _infer_classes(
        [*arrays["y_true"].labels, *arrays["y_pred"].labels]
    )
    task: Task = "binary" if len(classes) == 2 else "multiclass"
    _check_metrics(options, task, classes)

    class_indices = index_classes(classes)
    if not options.classes and "y_reference" in arrays:  # its other labels are merely incorrect
        labels = arrays["y_reference"].labels
        class_indices = dict.fromkeys(map(format_label, labels), -1) | class_indices
    indices: dict[str, Float64Array] = {
        field: convert_to_class_indices(array, class_indices, field)[:, None]
        for field, array in arrays.items()
    }
    metric_inputs = HardLabelInputs(
        task,
        ZeroOneObjective(),
        indices["y_true"],
        indices["y_pred"][None],
        validate_weights(inputs.sample_weight, row_count),
        label_count=len(classes),
    )
    class_weights = apply_class_weights(metric_inputs, options.class_weight, classes)
    warnings = [] if options.classes else _detect_unmatched_labels(arrays)
    return ValidatedRequest(
        metric_inputs, classes, class_weights, indices.get("y_reference"), warnings
    )


def decode_predicted_classes(report: LossReport, classes: Sequence[Label]) -> None:
    """Replace the class indices of the baselines and the worst rows by their labels."""
    baselines = [
        report["baseline"],
        *(group.get("baseline") for group in report.get("groups") or ()),
    ]
    for baseline in filter(None, baselines):
        assert isinstance(baseline["prediction"], float)
        baseline["prediction"] = classes[int(baseline["prediction"])]
    for row in report["worst"]:
        assert isinstance(row["y_pred"], float)
        row["y_pred"] = classes[int(row["y_pred"])]


def _check_options(options: LossOptions) -> None:
    ZERO_ONE.resolve_params(options.params)
    is_specified = {
        "from_logits": options.from_logits,
        "threshold": options.threshold is not None,
        "costs": options.costs is not None,
        "include=gradient": "gradient" in options.include,
    }
    for name in filter(is_specified.get, is_specified):
        detail = f"{name} requires probabilities, but zero_one takes class labels. Omit it."
        raise InvalidInputError("invalid_request", detail)


def _check_metrics(options: LossOptions, task: Task, classes: Sequence[Label]) -> None:
    for name in options.metrics:
        try:
            metric = None if name in TABULAR_METRICS else find_metric(name, task, TABULAR_METRICS)
        except InvalidInputError as error:
            if error.code != "wrong_metric":
                raise
            metric = None
        if metric in _POSITIVE_CLASS_METRICS:
            if task == "binary" and not options.classes and _get_polarities(classes) != [0, 1]:
                raise InvalidInputError(
                    "invalid_classes",
                    f"{name} requires the positive class, one of {format_values(classes)}. "
                    "Add `classes`, as [negative, positive].",
                )
        elif metric is not METRICS["accuracy"] and name != "confusion_matrix":
            raise InvalidInputError(
                "wrong_metric",
                f"metrics: {name} requires probabilities or numbers, but y_pred holds class "
                "labels. Use accuracy, precision, recall, f1 or confusion_matrix.",
            )


def _encode_classes(
    values: LabelArray, field: str, row_count: int, classes: Sequence[Label] | None
) -> EncodedLabels:
    encoded = encode_labels(values)
    encoded = EncodedLabels(flatten_row_values(encoded.codes, field, row_count), encoded.labels)
    is_fraction = [isinstance(label, float) and not label.is_integer() for label in encoded.labels]
    if any(is_fraction) and not classes:
        field_path, label = encoded.locate_first_invalid(field, is_fraction)
        raise InvalidInputError(
            "invalid_label",
            f"{field_path} is {label}, but zero_one requires a class label. For probabilities, use "
            "a cross-entropy. If it is a class, list it in `classes`.",
        )
    if len(encoded.labels) > (max_count := get_settings().max_groups):
        raise LimitExceededError(
            "too_many_classes",
            f"{field} has {len(encoded.labels):,} classes, and the limit is {max_count:,} "
            "(TALWEG_MAX_GROUPS). For numbers, use mse or mae.",
        )
    return encoded


def _match_booleans(array: EncodedLabels, known_labels: Iterable[Label | None]) -> EncodedLabels:
    """Replace true and false by their literals elsewhere in the request, such as yes or 0.

    A column that holds only `no` is read as booleans, and must match the `no` of another column.
    """
    if not any(isinstance(label, bool) for label in array.labels):
        return array
    literals: dict[int | None, set[str]] = {}
    for name in (format_label(label) for label in known_labels if not isinstance(label, bool)):
        literals.setdefault(BOOLEAN_LITERALS.get(name.lower()), set()).add(name)
    labels = [
        min(literals[label])
        if isinstance(label, bool) and len(literals.get(label, ())) == 1
        else label
        for label in array.labels
    ]
    return EncodedLabels(array.codes, labels)


def _match_spelling(array: EncodedLabels, known_labels: Sequence[Label | None]) -> EncodedLabels:
    """Match labels as a model matches its classes: exactly, else ignoring case and zero padding."""
    vocabulary = Vocabulary({format_label(label): code for code, label in enumerate(known_labels)})
    codes = vocabulary.get_codes(map(format_label, array.labels))
    pairs = zip(array.labels, codes, strict=True)
    return EncodedLabels(
        array.codes, [label if code < 0 else known_labels[code] for label, code in pairs]
    )


def _infer_classes(labels: Iterable[Label | None]) -> list[Label]:
    """Sort the distinct labels. Booleans, and 0 and 1, are [negative, positive]."""
    labels_by_name: dict[str, Label] = {}
    for label in labels:
        assert label is not None
        name = format_label(label)
        if isinstance(labels_by_name.setdefault(name, label), str):  # prefer 1 to "1"
            labels_by_name[name] = int(label) if isinstance(label, float) else label
    classes = sorted(labels_by_name.values(), key=lambda label: (isinstance(label, str), label))
    polarities = _get_polarities(classes)
    if polarities == [1, 0]:
        return classes[::-1]
    if polarities in ([0], [1]):  # the other class does not occur
        other = bool(1 - polarities[0]) if type(classes[0]) is not int else 1 - polarities[0]
        return [other, *classes] if polarities[0] else [*classes, other]
    return classes


def _get_polarities(classes: Collection[Label]) -> list[int]:
    """Return 0 for a label that means false, 1 for one that means true, and otherwise -1."""
    return [_POLARITIES.get(format_label(label).lower(), -1) for label in classes]


def _detect_unmatched_labels(arrays: dict[str, EncodedLabels]) -> list[Note]:
    true_names = set(map(format_label, arrays["y_true"].labels))
    warnings = []
    for field, array in arrays.items():
        if names := sorted(set(map(format_label, array.labels)) - true_names):
            detail = (
                f"{field} has {format_values(names)}, which y_true never has, so those rows are "
                "errors. Check the spelling."
            )
            warnings.append(Note(code="unmatched_class", detail=detail))
    return warnings
