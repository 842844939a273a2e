"""Loads an uploaded model, which must satisfy the same constraints as a job request."""

from collections.abc import Buffer
from zipfile import ZipFile

from pydantic import ValidationError

from app.config import get_settings
from app.exceptions import InvalidInputError, LimitExceededError
from app.learning.model import serialization
from app.learning.model.model import Model
from app.learning.model.serialization import MANIFEST_NAME, PROFILE_NAME, WEIGHTS_NAME, Manifest
from app.learning.planning.registries import check_registry_names
from app.learning.planning.resolver import check_spec_limits
from app.learning.schemas.request import JobRequest
from app.learning.schemas.spec import Spec
from app.request_context import reserve_memory
from app.tables.size_limits import check_column_count

_PARSED_BYTES_PER_JSON_BYTE = 24
# While the store serializes the model: the tensors, the new archive, and the temporary file,
# which is in memory on a tmpfs.
_SERIALIZATION_WEIGHT_COPIES = 3


def load_imported_model(data: Buffer) -> Model:
    """Load a model file, checking its sizes and its manifest before any tensor is allocated."""
    with serialization.open_archive(data) as archive:
        json_bytes = _check_entry_size(archive, MANIFEST_NAME, "max_json_bytes")
        if PROFILE_NAME in archive.namelist():
            json_bytes += _check_entry_size(archive, PROFILE_NAME, "max_json_bytes")
        weight_bytes = _check_entry_size(archive, WEIGHTS_NAME, "max_unpacked_bytes")
        resident_bytes = memoryview(data).nbytes + _PARSED_BYTES_PER_JSON_BYTE * json_bytes
        reserve_memory(resident_bytes)
        manifest = serialization.read_manifest(archive)
        _check_request_constraints(manifest.spec)
        _check_manifest_limits(manifest)
        # `data` is freed before the store serializes the model, so the two peaks do not add up.
        loading_bytes = resident_bytes + weight_bytes
        reserve_memory(max(loading_bytes, _SERIALIZATION_WEIGHT_COPIES * weight_bytes))
        return Model.from_archive(archive, manifest)


def _check_entry_size(archive: ZipFile, entry_name: str, setting_name: str) -> int:
    """Return the uncompressed size of an entry. Raise if it exceeds the named setting."""
    size_bytes = archive.getinfo(entry_name).file_size
    max_bytes = getattr(get_settings(), setting_name)
    if size_bytes > max_bytes:
        raise LimitExceededError(
            "unpacked_too_large",
            f"{entry_name} has {size_bytes:,} bytes uncompressed, and the limit is {max_bytes:,}. "
            f"Raise TALWEG_{setting_name.upper()}.",
        )
    return size_bytes


def _check_request_constraints(spec: Spec) -> None:
    """Validate `spec` as a request. `Spec` has wider bounds, so that every stored model loads."""
    try:
        JobRequest.model_validate(spec.model_dump())
        check_registry_names(spec)
    except ValidationError as error:
        first_error = error.errors()[0]
        field_path = ".".join(map(str, first_error["loc"]))
        cause = f"{field_path:.200}: {first_error['msg']}."
    except InvalidInputError as error:
        cause = error.detail
    else:
        return
    raise InvalidInputError(
        "invalid_model", f"The spec in {MANIFEST_NAME} is not a valid job request. {cause}"
    )


def _check_manifest_limits(manifest: Manifest) -> None:
    spec = manifest.spec
    check_spec_limits(spec, spec.get_layer_sizes(manifest.features, manifest.target))
    check_column_count(len(manifest.features.table_format.columns))
    class_count, max_class_count = len(manifest.target.classes or ()), get_settings().max_classes
    if class_count > max_class_count:
        raise LimitExceededError(
            "too_many_classes",
            f"The model has {class_count:,} classes, and the limit is {max_class_count:,}. "
            "Raise TALWEG_MAX_CLASSES.",
        )
