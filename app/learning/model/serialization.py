"""The model file: a zip archive of `model.json`, `weights.safetensors` and `profile.json`.

The store, downloads and imports use this format. An imported file is untrusted and compiled code
checks no bounds, so reading validates every shape. `profile.json` is optional.
"""

import io
import zipfile
import zlib
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError, model_validator

from app.core.arrays import NetworkInputs
from app.core.compatibility import find_pair
from app.core.engine.activations import ACTIVATIONS
from app.core.engine.network import Layer, Network
from app.exceptions import InvalidInputError
from app.learning.model.background_tensors import decode_background, encode_background
from app.learning.model.drift_profile import DriftProfile
from app.learning.model.fingerprints import RowHashes, TrainingRowHashes
from app.learning.model.tensor_io import Tensors, read_tensors, write_tensors
from app.learning.schemas.request import UnitFraction
from app.learning.schemas.results import Scores
from app.learning.schemas.spec import Spec
from app.schemas import Schema
from app.tables.features import FeatureTransformer
from app.tables.target import Target

MANIFEST_NAME = "model.json"
WEIGHTS_NAME = "weights.safetensors"
PROFILE_NAME = "profile.json"

_INHERITED_HASHES_KEY = "learned.earlier"
_CURRENT_HASHES_KEY = "learned.own"
_PARSE_ERRORS = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, RuntimeError)


class Manifest(Schema):
    """The content of `model.json`."""

    format: Literal[1] = 1
    spec: Spec
    features: FeatureTransformer
    target: Target
    threshold: UnitFraction
    scores: Scores | None

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        spec, target = self.spec, self.target
        if spec.task != target.task:
            raise ValueError(f"spec.task is {spec.task}, but target.task is {target.task}")
        if spec.model.activation not in ACTIVATIONS:
            raise ValueError(f"spec.model.activation {spec.model.activation!r:.60} is unknown")
        if spec.validation and spec.model.members % (spec.validation.folds or 1):
            raise ValueError("spec.model.members is not a multiple of spec.validation.folds")
        # These two raise if the loss is incompatible with the task or with the target's shape.
        find_pair(spec.task, spec.loss.name, spec.model.output_activation)
        target_count = 1 if target.task == "multiclass" else target.output_count
        output_count = spec.get_layer_sizes(self.features, target)[-1]
        spec.build_objective().check_targets(np.ones((1, target_count)), output_count, "target")
        return self


class _BufferReader(io.RawIOBase):
    """A seekable file over a buffer. `io.BytesIO` would copy a memoryview or an mmap."""

    def __init__(self, data: Buffer) -> None:
        self._view = memoryview(data)
        self._position = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: len(self._view)}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        stop = None if size < 0 else self._position + size
        chunk = self._view[self._position : stop]
        self._position += len(chunk)
        return bytes(chunk)


def serialize_model(
    manifest: Manifest,
    network: Network,
    row_hashes: TrainingRowHashes,
    background: NetworkInputs | None,
    profile: DriftProfile | None,
) -> bytes:
    tensors: Tensors = {
        "output_scale": network.output_scale,
        "output_shift": network.output_shift,
        _INHERITED_HASHES_KEY: row_hashes.inherited,
        _CURRENT_HASHES_KEY: row_hashes.current,
        **encode_background(background),
    }
    for member_index, layers in enumerate(network.members):
        for layer_index, layer in enumerate(layers):
            prefix = _format_layer_key(member_index, layer_index)
            tensors[f"{prefix}.kernel"] = layer.kernel
            tensors[f"{prefix}.bias"] = layer.bias
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo has a constant timestamp, so equal models give equal bytes.
        archive.writestr(zipfile.ZipInfo(MANIFEST_NAME), manifest.model_dump_json())
        write_tensors(archive, zipfile.ZipInfo(WEIGHTS_NAME), tensors)
        if profile is not None:
            _write_profile(archive, profile)
    return file.getvalue()


def append_profile(data: Buffer, profile: DriftProfile) -> memoryview:
    """Return a copy of a model file that has no profile, with `profile` added."""
    file = io.BytesIO(data)
    with zipfile.ZipFile(file, "a") as archive:
        _write_profile(archive, profile)
    return file.getbuffer()


@contextmanager
def open_archive(data: Buffer) -> Iterator[zipfile.ZipFile]:
    """Open a model file without copying it. Parse errors in the block raise `invalid_model`."""
    try:
        with zipfile.ZipFile(_BufferReader(data)) as archive:
            for name in {MANIFEST_NAME, WEIGHTS_NAME} | ({PROFILE_NAME} & set(archive.namelist())):
                compression = archive.getinfo(name).compress_type
                if compression not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise _create_invalid_model_error(f"{name} is neither stored nor deflated")
            yield archive
    except ValidationError as error:
        raise _convert_validation_error(error, MANIFEST_NAME) from None
    except _PARSE_ERRORS as error:
        raise _create_invalid_model_error(f"{error!s:.200}") from None


def read_manifest(archive: zipfile.ZipFile) -> Manifest:
    return Manifest.model_validate_json(_read_entry(archive, MANIFEST_NAME))


def read_profile(archive: zipfile.ZipFile, manifest: Manifest) -> DriftProfile | None:
    if PROFILE_NAME not in archive.namelist():
        return None
    output_count = manifest.spec.get_layer_sizes(manifest.features, manifest.target)[-1]
    try:
        profile = DriftProfile.model_validate_json(_read_entry(archive, PROFILE_NAME))
        profile.check_model(manifest.features, manifest.target, output_count)
    except ValidationError as error:
        raise _convert_validation_error(error, PROFILE_NAME) from None
    except ValueError as error:
        raise _create_invalid_model_error(f"{PROFILE_NAME}: {error}") from None
    return profile


def read_weights(
    archive: zipfile.ZipFile, manifest: Manifest
) -> tuple[Network, TrainingRowHashes, NetworkInputs | None]:
    tensors = read_tensors(archive, archive.getinfo(WEIGHTS_NAME))
    model_spec = manifest.spec.model
    layer_sizes = manifest.spec.get_layer_sizes(manifest.features, manifest.target)
    output_shape = (layer_sizes[-1],)
    network = Network(
        members=[_get_layers(tensors, index, layer_sizes) for index in range(model_spec.members)],
        activation=model_spec.activation,
        output_activation=model_spec.output_activation,
        output_scale=_get_checked_tensor(tensors, "output_scale", output_shape, np.float64),
        output_shift=_get_checked_tensor(tensors, "output_shift", output_shape, np.float64),
    )
    row_hashes = TrainingRowHashes(
        inherited=_get_row_hashes(tensors, _INHERITED_HASHES_KEY),
        current=_get_row_hashes(tensors, _CURRENT_HASHES_KEY),
    )
    return network, row_hashes, decode_background(tensors, manifest.features)


def _read_entry(archive: zipfile.ZipFile, name: str) -> bytes:
    entry = archive.getinfo(name)
    with archive.open(entry) as file:
        # Without a size, `read` would inflate the entry beyond its declared size.
        return file.read(entry.file_size)


def _write_profile(archive: zipfile.ZipFile, profile: DriftProfile) -> None:
    archive.writestr(zipfile.ZipInfo(PROFILE_NAME), profile.to_json())


def _format_layer_key(member_index: int, layer_index: int) -> str:
    return f"members.{member_index}.layers.{layer_index}"


def _get_layers(tensors: Tensors, member_index: int, layer_sizes: list[int]) -> list[Layer]:
    layers = []
    for layer_index, kernel_shape in enumerate(pairwise(layer_sizes)):
        prefix = _format_layer_key(member_index, layer_index)
        kernel = _get_checked_tensor(tensors, f"{prefix}.kernel", kernel_shape, np.float32)
        bias = _get_checked_tensor(tensors, f"{prefix}.bias", kernel_shape[1:], np.float32)
        layers.append(Layer(kernel, bias))
    return layers


def _get_row_hashes(tensors: Tensors, key: str) -> RowHashes:
    """Return the hashes under `key`, which are optional in a model file."""
    return np.ravel(tensors.get(key, ())).astype(np.uint32, copy=False)


def _get_checked_tensor(
    tensors: Tensors, key: str, shape: tuple[int, ...], dtype: type[np.floating]
) -> NDArray[Any]:
    tensor = tensors.get(key)
    if tensor is None or tensor.shape != shape or tensor.dtype != dtype:
        actual = "missing" if tensor is None else f"{tensor.dtype} {list(tensor.shape)}"
        raise _create_invalid_model_error(
            f"{key} is {actual}, expected {np.dtype(dtype)} {list(shape)}"
        )
    # The minimum and the maximum propagate NaN, and need no temporary array.
    if not np.isfinite([tensor.min(), tensor.max()]).all():
        raise _create_invalid_model_error(f"{key} contains a value that is not finite")
    return tensor


def _convert_validation_error(error: ValidationError, entry_name: str) -> InvalidInputError:
    first_error = error.errors()[0]
    field_path = ".".join(map(str, [entry_name, *first_error["loc"]]))
    return _create_invalid_model_error(f"{field_path:.200}: {first_error['msg']}")


def _create_invalid_model_error(cause: str) -> InvalidInputError:
    return InvalidInputError(
        "invalid_model",
        f"The file is not a valid model for this version of Talweg ({cause}). Send an unmodified "
        f"model download: a zip archive of {MANIFEST_NAME} and {WEIGHTS_NAME}.",
    )
