"""Resource ids. They sort by creation time, so an id also serves as a pagination cursor."""

import secrets
import time


def generate_id(prefix: str) -> str:
    return f"{prefix}_{time.time_ns():016x}{secrets.token_hex(4)}"
