"""Secret masking in log output."""

import logging

import pytest

from app import logs


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://talweg:hunter2@db/talweg",
        "redis://:hunter2@redis:6379/0",
        "redis://:p@ss:hunter2@redis",
        "postgresql://db/talweg?password=hunter2&sslmode=require",
        "/v1/jobs/1/events?token=hunter2",
        "Bearer the-key-hunter2",
    ],
)
def test_secrets_are_masked_in_message_fields_and_traceback(text, capfd, monkeypatch):
    monkeypatch.setenv("TALWEG_API_KEY", "the-key-hunter2")
    logger = logging.Logger("test")
    logger.addHandler(logs.Handler())
    logger.error("cannot connect to %s", text, extra={"url": text}, exc_info=OSError(text))
    output = capfd.readouterr().err
    assert output.count("***") == 3
    assert "hunter2" not in output
