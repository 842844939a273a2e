"""A loopback HTTP proxy that makes an S3 server slow, stall, or lack DeleteObjects."""

import socket
import socketserver
import threading
import time
from contextlib import suppress

CHUNK_BYTES = 2**16


class S3Proxy(socketserver.ThreadingTCPServer):
    """Forwards to `upstream_port` at `bytes_per_second`, summed over all connections.

    Each direction of a connection stops forwarding after `stall_after_bytes`. Unless
    `supports_bulk_delete`, a DeleteObjects request gets a 404 response.
    """

    daemon_threads = True

    def __init__(
        self,
        upstream_port,
        bytes_per_second=float("inf"),
        stall_after_bytes=float("inf"),
        supports_bulk_delete=True,
    ):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.upstream_port = upstream_port
        self.bytes_per_second = bytes_per_second
        self.stall_after_bytes = stall_after_bytes
        self.supports_bulk_delete = supports_bulk_delete
        self._bandwidth_lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self.upstream_port)) as upstream:
            threading.Thread(
                target=self._forward_bytes, args=[upstream, client], daemon=True
            ).start()
            self._forward_bytes(client, upstream)

    def _forward_bytes(self, source, destination):
        byte_count = 0
        with suppress(OSError):
            while chunk := source.recv(CHUNK_BYTES):
                byte_count += len(chunk)
                request_line = chunk.partition(b"\r\n")[0]
                if not self.supports_bulk_delete and b"?delete" in request_line:
                    source.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                    break
                if byte_count <= self.stall_after_bytes:
                    with self._bandwidth_lock:
                        time.sleep(len(chunk) / self.bytes_per_second)
                    destination.sendall(chunk)
            destination.shutdown(socket.SHUT_WR)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
