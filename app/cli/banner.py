"""The message that the API prints when it is ready."""

import socket

from app.config import Settings

_EXAMPLE_REQUEST = '{"y_true": [1, 0, 1, 0], "y_pred": [0.9, 0.2, 0.3, 0.95]}'
_LOOPBACK_BY_WILDCARD_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def format_banner(listener: socket.socket, settings: Settings) -> str:
    """The port is read from `listener`, because the system assigns it if TALWEG_PORT is 0."""
    host = _LOOPBACK_BY_WILDCARD_ADDRESS.get(settings.host, settings.host)
    if ":" in host:
        host = f"[{host}]"
    url = f"http://{host}:{listener.getsockname()[1]}"
    auth_option = ' -H "Authorization: Bearer $TALWEG_API_KEY"' if settings.api_key else ""
    data_location = "" if settings.database_url else f"Data directory: {settings.data_dir}\n"
    return (
        f"\nTalweg is ready at {url} (API reference: {url}/docs).\n"
        f"{data_location}Press Ctrl-C to stop. Example request:\n\n"
        f"  curl {url}/v1/losses/binary_crossentropy{auth_option} \\\n"
        f"    -H 'Content-Type: application/json' \\\n"
        f"    -d '{_EXAMPLE_REQUEST}'\n"
    )
