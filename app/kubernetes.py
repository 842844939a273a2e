"""Variables that Kubernetes injects into a pod and that collide with Talweg's settings."""


def is_service_link(value: object) -> bool:
    """Return whether `value` is the `tcp://ip:port` that a Service `talweg` puts in TALWEG_PORT."""
    return isinstance(value, str) and value.startswith(("tcp://", "udp://", "sctp://"))
