"""All settings and limits, from the environment: `TALWEG_MAX_COLUMNS` sets `max_columns`."""

import re
from functools import cache
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import parse_qs

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
)
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.kubernetes import is_service_link
from app.system_resources import get_cpu_count, get_memory_bytes

GIB = 2**30
CPU_COUNT = get_cpu_count()
_MEMORY_BYTES = get_memory_bytes()


def _require_scheme(*prefixes: str) -> AfterValidator:
    def check_scheme(url: SecretStr) -> SecretStr:
        if not url.get_secret_value().startswith(prefixes):
            raise ValueError(f"it must start with one of {', '.join(prefixes)}")
        return url

    return AfterValidator(check_scheme)


def _check_verification_mode(url: SecretStr) -> SecretStr:
    for mode in parse_qs(url.get_secret_value().partition("?")[2]).get("ssl_cert_reqs", []):
        if not re.fullmatch("required|optional|none|CERT_(REQUIRED|OPTIONAL|NONE)", mode):
            raise ValueError("ssl_cert_reqs must be required, optional or none")
    return url


def _parse_name_list(value: str | list[str]) -> list[str]:
    names = value.split(",") if isinstance(value, str) else value
    return [name.strip().lower().removesuffix("/") for name in names if name.strip()]


BrokerUrl = Annotated[
    SecretStr,
    _require_scheme("redis://", "rediss://", "filesystem://"),
    AfterValidator(_check_verification_mode),
]
DatabaseUrl = Annotated[
    SecretStr,
    _require_scheme("postgresql://", "postgres://", "postgresql+psycopg://", "sqlite:///"),
]
StorageUrl = Annotated[SecretStr, _require_scheme("s3://", "file:///")]
NameList = Annotated[list[str], NoDecode, BeforeValidator(_parse_name_list)]


class Settings(BaseSettings):
    """docs/configuration.md describes each field."""

    model_config = SettingsConfigDict(
        env_prefix="TALWEG_",
        env_ignore_empty=True,
        hide_input_in_errors=True,
        str_strip_whitespace=True,
    )

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    # Storage. Each URL defaults to a file or directory in `data_dir`.
    data_dir: Path = user_data_path("talweg")
    broker_url: BrokerUrl | None = None
    database_url: DatabaseUrl | None = None
    storage_url: StorageUrl | None = None

    # Access control
    api_key: SecretStr | None = None
    auth: Literal["on", "off"] = "on"
    allowed_hosts: NameList = ["localhost", "127.0.0.1", "[::1]"]
    cors_origins: NameList = []
    stream_token_seconds: PositiveInt = 300

    # Workers
    workers: PositiveInt = max(1, min(CPU_COUNT, round(_MEMORY_BYTES / GIB), 4))
    max_threads: PositiveInt | None = None
    worker_memory_bytes: PositiveInt = _MEMORY_BYTES // 2
    lease_seconds: PositiveFloat = 10
    checkpoint_seconds: PositiveFloat = 2
    turn_seconds: PositiveFloat = 30
    max_crashes: PositiveInt = 4

    # Limits on one request or job
    max_body_bytes: PositiveInt = GIB
    max_unpacked_bytes: PositiveInt = min(2 * GIB, _MEMORY_BYTES // 2)
    max_json_bytes: PositiveInt = GIB // 4
    max_json_depth: PositiveInt = 32
    max_columns: PositiveInt = 20_000
    max_classes: PositiveInt = 5_000
    max_groups: PositiveInt = 100_000
    max_parameters: PositiveInt = 100_000_000
    max_epochs: PositiveInt = 1_000_000
    max_job_bytes: PositiveInt = min(8 * GIB, _MEMORY_BYTES // 2)

    # Limits on their sum. Workers on the same machine take 50% of its memory, and code takes 5%.
    max_api_memory_bytes: PositiveInt = _MEMORY_BYTES * 45 // 100
    max_queued_requests: PositiveInt = 128
    max_queued_request_seconds: PositiveFloat = 60
    max_queued_jobs: PositiveInt = 10_000

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, value: object) -> object:
        if is_service_link(value):
            raise PydanticUseDefault
        return value


@cache
def get_settings() -> Settings:
    """Return this process's settings, which are read from the environment once."""
    return Settings()
