"""A kombu transport that stores each message as a file, and wakes consumers through a FIFO.

kombu's filesystem transport polls, lets a consumer read a partially written file, and runs the
pool in a mode in which a killed child can leave the other children waiting for its lock.
"""

import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import virtual
from kombu.utils.json import dumps, loads

POLL_INTERVAL_SECONDS = 1
"""A fallback for a notification that was read by a worker that then died."""

_FIFO_NAME = "bell"
_TEMPORARY_SUFFIX = ".draft"


class FilesystemChannel(virtual.Channel):  # type: ignore[misc]
    """`_put`, `_get` and `_size` implement kombu's interface. There is only one queue."""

    do_restore = False  # The reconciler resends a message that was consumed but not processed.

    def __init__(self, connection: Any, **options: Any) -> None:
        super().__init__(connection, **options)
        directory = Path(connection.client.transport_options["directory"])
        self._message_directory = directory / "messages"
        self._message_directory.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            os.mkfifo(directory / _FIFO_NAME)
        self.fifo_descriptor = os.open(directory / _FIFO_NAME, os.O_RDWR | os.O_NONBLOCK)

    def can_consume(self) -> bool:
        return bool(self._consumers and self.qos.can_consume())

    def deliver_messages(self) -> None:
        if self.can_consume():
            with suppress(BlockingIOError):
                # Only one notification, because the others must still wake other workers.
                os.read(self.fifo_descriptor, 1)
        with suppress(Empty):
            while True:
                self.drain_events()

    def basic_ack(self, delivery_tag: str, multiple: bool = False) -> None:
        super().basic_ack(delivery_tag, multiple)
        if not self.closed:
            self._notify_consumers()  # The prefetch limit now allows another message.

    def close(self) -> None:
        if not self.closed:
            os.close(self.fifo_descriptor)
        super().close()

    def _put(self, queue: str, message: Any, **_: Any) -> None:
        path = self._message_directory / f"{time.time_ns()}-{uuid.uuid4().hex}"
        temporary_path = path.with_suffix(_TEMPORARY_SUFFIX)
        try:
            temporary_path.write_text(dumps(message))
            temporary_path.rename(path)
        finally:
            temporary_path.unlink(missing_ok=True)
        self._notify_consumers()

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for name in sorted(self._list_message_names()):
            path = self._message_directory / name
            # The consumer whose unlink succeeds owns the message. After a power failure, the file
            # may be empty.
            with suppress(FileNotFoundError, ValueError):
                content = path.read_bytes()
                path.unlink()
                return loads(content)
        raise Empty

    def _size(self, queue: str) -> int:
        return len(self._list_message_names())

    def _list_message_names(self) -> list[str]:
        """Return the file names without a suffix, which excludes temporary and hidden files."""
        names = os.listdir(self._message_directory)  # noqa: PTH208 (faster than Path.iterdir)
        return [name for name in names if "." not in name]

    def _notify_consumers(self) -> None:
        with suppress(BlockingIOError):  # A full FIFO already wakes every consumer.
            os.write(self.fifo_descriptor, b".")


class FilesystemTransport(virtual.Transport):  # type: ignore[misc]
    Channel = FilesystemChannel
    driver_type = driver_name = "filesystem"
    implements = virtual.Transport.implements.extend(asynchronous=True)

    def register_with_event_loop(self, connection: Any, hub: Any) -> None:
        def deliver_messages() -> None:
            for channel in self.channels:
                channel.deliver_messages()

        def update_readers() -> None:
            # A busy worker must not read notifications that an idle worker needs.
            for channel in self.channels:
                if channel.can_consume():
                    hub.add_reader(channel.fifo_descriptor, channel.deliver_messages)
                else:
                    hub.remove_reader(channel.fifo_descriptor)

        hub.on_tick.add(update_readers)
        hub.call_soon(deliver_messages)
        hub.call_repeatedly(POLL_INTERVAL_SECONDS, deliver_messages)
