"""The model file: its stored keys, its validation and its memory use."""

import io
import json
import tempfile
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from app.config import get_settings
from app.exceptions import (
    InvalidInputError,
    LimitExceededError,
    ServiceUnavailableError,
    TalwegError,
)
from app.learning.model import tensor_io
from app.learning.model.model import Model
from app.learning.model.prediction import predict_table
from app.learning.planning.model_import import load_imported_model
from app.tables.readers.json_rows.reader import read_json_arrays, read_json_rows
from tests.support.allocations import trace_allocations
from tests.support.fitting import (
    build_orders_request,
    generate_order_rows,
    get_weight_bytes,
    train_job,
)


def train_small_model(rows):
    body = build_orders_request("returned", rows, model={"hidden": [3], "members": 2}, epochs=1)
    return train_job(body).model


@pytest.fixture(scope="module")
def model():
    return train_small_model(generate_order_rows(60))


@pytest.fixture(scope="module")
def large_model():
    """A model above `MAX_IN_MEMORY_BYTES`, with a kernel of several chunks."""
    fields = {"model": {"hidden": [1200, 1200]}, "epochs": 1, "batch_size": "full"}
    return train_job(build_orders_request("kind", **fields, max_seconds=1e-6)).model


@pytest.fixture(params=["in memory", "chunked"])
def read_mode(request, monkeypatch):
    if request.param == "chunked":
        monkeypatch.setattr(tensor_io, "MAX_IN_MEMORY_BYTES", 0)


def unpack_model(model):
    """Return the manifest and the tensors of a model's file."""
    with zipfile.ZipFile(io.BytesIO(model.to_bytes())) as archive:
        manifest = json.loads(archive.read("model.json"))
        return manifest, safetensors.numpy.load(archive.read("weights.safetensors"))


def pack_entries(manifest, weights_entry):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", json.dumps(manifest))
        archive.writestr("weights.safetensors", weights_entry)
    return file.getvalue()


def pack_model(manifest, tensors):
    return pack_entries(manifest, safetensors.numpy.save(tensors))


def collect_keys(value, path="", keys_by_path=None):
    """Map the path of each object in a JSON value to its keys. List items have the list's path."""
    keys_by_path = {} if keys_by_path is None else keys_by_path
    if isinstance(value, list):
        for item in value:
            collect_keys(item, path, keys_by_path)
    elif isinstance(value, dict):
        keys_by_path.setdefault(path, set()).update(value)
        for key, item in value.items():
            collect_keys(item, f"{path}/{key}", keys_by_path)
    return keys_by_path


METRIC_KEYS = "accuracy precision recall f1 roc_auc pr_auc"
MANIFEST_KEYS = {
    "": "format spec features target threshold scores",
    "/spec": (
        "target ignore task positive_class costs sample_weight class_weight features bins model "
        "loss optimizer schedule metrics epochs batch_size shuffle seed validation early_stopping"
    ),
    "/spec/model": "hidden activation output_activation initializer dropout members",
    "/spec/loss": "name params",
    "/spec/loss/params": "label_smoothing",
    "/spec/optimizer": "name learning_rate beta_1 beta_2 epsilon weight_decay lazy_sparse_updates",
    "/spec/schedule": "name warmup_epochs rise_fraction start_fraction final_fraction",
    "/spec/validation": "fraction by column",
    "/features": "mode conventions numbers soft_limit categories texts",
    "/features/conventions": (
        "columns encoding separator decimal date_order header missing needed excluded"
    ),
    "/features/conventions/columns": "name type utc_offset century_start",
    "/features/numbers": "column center scale flag edges part",
    "/features/categories": "column labels rare flag",
    "/features/texts": "column terms weights",
    "/target": "columns task classes",
    "/scores": "loss scored_on rows baseline metrics",
    "/scores/baseline": "value prediction metrics",
    "/scores/baseline/metrics": METRIC_KEYS,
    "/scores/metrics": METRIC_KEYS,
}


def test_manifest_keys_are_stable():
    rows = generate_order_rows(60)
    for index, row in enumerate(rows):
        row["text"] = f"alpha beta w{index % 9}x gamma the {index} of delta {index % 4}"
        row["day"] = f"2026-01-{index % 28 + 1:02}"
    manifest, _ = unpack_model(train_small_model(rows))
    assert manifest["format"] == 1
    assert collect_keys(manifest) == {
        path: set(keys.split()) for path, keys in MANIFEST_KEYS.items()
    }


def test_tensor_names_and_dtypes_are_stable(model):
    _, tensors = unpack_model(model)
    assert {name: tensor.dtype.name for name, tensor in tensors.items()} == {
        "members.0.layers.0.kernel": "float32",
        "members.0.layers.0.bias": "float32",
        "members.0.layers.1.kernel": "float32",
        "members.0.layers.1.bias": "float32",
        "members.1.layers.0.kernel": "float32",
        "members.1.layers.0.bias": "float32",
        "members.1.layers.1.kernel": "float32",
        "members.1.layers.1.bias": "float32",
        "output_scale": "float64",
        "output_shift": "float64",
        "learned.earlier": "uint32",
        "learned.own": "uint32",
        "background.dense": "float32",
        "background.indptr": "int64",
        "background.indices": "int32",
        "background.data": "float32",
    }
    assert (len(tensors["learned.earlier"]), len(tensors["learned.own"])) == (0, 48)


def test_model_file_suffices_to_predict_with_numpy():
    x = np.random.default_rng(0).normal(size=(300, 3))
    body = {"data": {"x": x.tolist(), "y": x.sum(axis=1).tolist()}, "features": "standard"}
    model = train_job(body | {"model": {"hidden": [5], "activation": "relu"}, "epochs": 1}).model
    manifest, tensors = unpack_model(model)

    def apply_layer(inputs, layer_index):
        prefix = f"members.0.layers.{layer_index}"
        return inputs @ tensors[f"{prefix}.kernel"] + tensors[f"{prefix}.bias"]

    centers = [feature["center"] for feature in manifest["features"]["numbers"]]
    scales = [feature["scale"] for feature in manifest["features"]["numbers"]]
    activations = np.maximum(apply_layer((x - centers) / scales, 0), 0)
    outputs = apply_layer(activations, 1) * tensors["output_scale"] + tensors["output_shift"]
    assert outputs == pytest.approx(predict_table(model, read_json_arrays(x)).values, abs=1e-4)


def test_model_file_contains_no_training_rows(model):
    assert b"A-0-17" not in model.to_bytes()


def test_chunked_and_in_memory_serialization_are_identical(large_model, monkeypatch):
    data = large_model.to_bytes()
    assert len(data) > tensor_io.MAX_IN_MEMORY_BYTES
    assert get_weight_bytes(Model.from_bytes(data)) == get_weight_bytes(large_model)
    monkeypatch.setattr(tensor_io, "MAX_IN_MEMORY_BYTES", len(data))
    assert large_model.to_bytes() == data


def test_saving_and_loading_each_allocate_one_copy_of_weights(large_model):
    with trace_allocations() as saving:
        data = memoryview(large_model.to_bytes())
    with trace_allocations() as loading:
        Model.from_bytes(data)
    assert saving.peak_bytes < 1.5 * len(data)
    assert loading.peak_bytes < 1.5 * len(data)


def test_temporary_files_are_deleted(large_model, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Model.from_bytes(large_model.to_bytes())
    assert not list(tmp_path.iterdir())


def test_unwritable_temporary_directory_is_storage_outage(large_model, monkeypatch, tmp_path):
    data = large_model.to_bytes()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    for operation in (large_model.to_bytes, lambda: Model.from_bytes(data)):
        with pytest.raises(ServiceUnavailableError) as error:
            operation()
        assert error.value.code == "storage_unavailable"


@pytest.mark.usefixtures("read_mode")
@pytest.mark.parametrize(
    ("name", "tensor", "pattern"),
    [
        ("members.1.layers.0.bias", None, "missing"),
        ("members.0.layers.1.kernel", np.zeros((4, 1), np.float32), r"\[4, 1\].*\[3, 1\]"),
        ("members.0.layers.1.bias", np.zeros(1), "float64"),
        ("output_shift", np.array([np.nan]), "not finite"),
    ],
)
def test_invalid_tensor_is_rejected_by_name(model, name, tensor, pattern):
    manifest, tensors = unpack_model(model)
    del tensors[name]
    if tensor is not None:
        tensors[name] = tensor
    with pytest.raises(InvalidInputError, match=f"{name} .*{pattern}") as error:
        Model.from_bytes(pack_model(manifest, tensors))
    assert error.value.code == "invalid_model"


@pytest.mark.usefixtures("read_mode")
@pytest.mark.parametrize(
    "header",
    [
        b"[]",
        b'{"a": 1}',
        b'{"a": {"dtype": "F32", "shape": [1000000000000], "data_offsets": [0, 4000000000000]}}',
        b'{"a": {"dtype": "F32", "shape": [2], "data_offsets": [0, 4]}}',
        b'{"a": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}',
        b'{"a": {"dtype": "F8_E4M3", "shape": [4], "data_offsets": [0, 4]}}',
        b'{"a": {"dtype": "F4", "shape": [8], "data_offsets": [0, 4]}}',
    ],
)
def test_malformed_tensor_header_is_rejected(model, header):
    manifest, _ = unpack_model(model)
    weights_entry = len(header).to_bytes(8, "little") + header + bytes(4)
    with pytest.raises(InvalidInputError) as error:
        load_imported_model(pack_entries(manifest, weights_entry))
    assert error.value.code == "invalid_model"


@pytest.mark.usefixtures("read_mode")
@pytest.mark.parametrize("size_change", [-1, 1])
def test_weights_entry_of_wrong_size_is_rejected(model, size_change):
    manifest, tensors = unpack_model(model)
    weights_entry = safetensors.numpy.save(tensors)
    resized_entry = (weights_entry + bytes(1))[: len(weights_entry) + size_change]
    with pytest.raises(InvalidInputError) as error:
        load_imported_model(pack_entries(manifest, resized_entry))
    assert error.value.code == "invalid_model"


@pytest.mark.usefixtures("read_mode")
def test_metadata_and_extra_tensors_are_ignored(model):
    manifest, tensors = unpack_model(model)
    tensors |= {"scalar": np.array(1, np.int16), "empty": np.zeros((0, 3), bool)}
    weights_entry = safetensors.numpy.save(tensors, metadata={"author": "test"})
    imported = load_imported_model(pack_entries(manifest, weights_entry))
    assert imported.to_bytes() == replace(model, drift_profile=None).to_bytes()


def test_oversized_tensor_header_is_rejected(model):
    manifest, tensors = unpack_model(model)
    weights_entry = safetensors.numpy.save(tensors, metadata={"padding": "x" * 2**22})
    with pytest.raises(InvalidInputError) as error:
        load_imported_model(pack_entries(manifest, weights_entry))
    assert error.value.code == "invalid_model"


def test_compressed_entry_above_unpacked_limit_is_rejected(model, monkeypatch):
    manifest, tensors = unpack_model(model)
    monkeypatch.setattr(get_settings(), "max_unpacked_bytes", 10**5)
    with pytest.raises(LimitExceededError) as error:
        load_imported_model(pack_model(manifest, tensors | {"padding": np.zeros(10**5)}))
    assert error.value.code == "unpacked_too_large"


def iterate_json_slots(container):
    """Yield (container, key) for every nested value, and for the first 3 items of each list."""
    items = container.items() if isinstance(container, dict) else enumerate(container[:3])
    for key, value in items:
        yield container, key
        if isinstance(value, dict | list):
            yield from iterate_json_slots(value)


@pytest.mark.slow
@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from([None, 0, -1, 2, 1e300, "", "amount", "text", [], [1], {}, True]))
def test_corrupted_file_is_rejected_or_predicts_probabilities(model, data, replacement):
    manifest, tensors = unpack_model(model)
    if data.draw(st.booleans()):
        slots = list(iterate_json_slots(manifest))
        container, key = slots[data.draw(st.integers(0, len(slots) - 1))]
        container[key] = replacement
        content = pack_model(manifest, tensors)
    else:
        content = bytearray(pack_model(manifest, tensors))
        content[data.draw(st.integers(-200, 200))] ^= data.draw(st.integers(1, 255))
    try:
        imported = load_imported_model(bytes(content))
        table = read_json_rows(generate_order_rows(5), imported.features.table_format)
        probabilities = predict_table(imported, table).values
    except TalwegError:
        return
    assert imported.card
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
