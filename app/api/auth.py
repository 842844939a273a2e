"""The bind-address check, and signed tokens that authorize a single event stream."""

import hashlib
import hmac
import ipaddress
import time
from functools import cached_property

from pydantic import SecretStr

from app.config import Settings
from app.exceptions import InvalidInputError

_KEY_DERIVATION_SALT = b"talweg stream token"
_KEY_DERIVATION_ITERATIONS = 100_000


def check_bind_address(settings: Settings) -> None:
    """Reject a non-loopback `host` without an API key, unless `auth` is off."""
    if settings.api_key or settings.auth == "off" or _is_loopback(settings.host):
        return
    raise InvalidInputError(
        "open_address",
        f"TALWEG_HOST is {settings.host}, which other machines can reach, and no API key is set. "
        "Set TALWEG_API_KEY. If a proxy or firewall controls access, set TALWEG_AUTH=off and list "
        "the host names that clients use in TALWEG_ALLOWED_HOSTS.",
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class StreamTokenSigner:
    """Tokens are `<expiry>.<HMAC>` and stateless: any process with the API key can verify them."""

    def __init__(self, api_key: SecretStr | None, lifetime_seconds: int) -> None:
        self._api_key = api_key
        self.lifetime_seconds = lifetime_seconds

    def issue_token(self, path: str) -> str:
        expiry = int(time.time()) + 1 + self.lifetime_seconds
        return self._sign_token(path, str(expiry))

    def is_valid_token(self, path: str, token: str) -> bool:
        expiry = token.partition(".")[0]
        is_authentic = hmac.compare_digest(token.encode(), self._sign_token(path, expiry).encode())
        return is_authentic and time.time() < int(expiry)

    def _sign_token(self, path: str, expiry: str) -> str:
        signature = hmac.digest(self._signing_key, f"{expiry}.{path}".encode(), "sha256")
        return f"{expiry}.{signature.hex()}"

    @cached_property
    def _signing_key(self) -> bytes:
        # Key stretching slows a brute-force search for the API key from a leaked token.
        api_key = self._api_key.get_secret_value() if self._api_key else ""
        return hashlib.pbkdf2_hmac(
            "sha256", api_key.encode(), _KEY_DERIVATION_SALT, _KEY_DERIVATION_ITERATIONS
        )
