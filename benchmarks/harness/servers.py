"""Redis, PostgreSQL and PgBouncer servers. Each has a `url`, and logs to a file in `directory`."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from benchmarks.harness.processes import Process, find_free_port, find_program


class Redis(Process):
    def __init__(self, directory, certificate_path=None):
        """With `certificate_path`, a PEM file that also holds the key, it serves only TLS."""
        port = find_free_port()
        scheme = "rediss" if certificate_path else "redis"
        self.url = f"{scheme}://127.0.0.1:{port}/0"
        command = [find_program("redis-server"), "--bind", "127.0.0.1", "--save", ""]
        if certificate_path:
            command += ["--port", 0, "--tls-port", port, "--tls-auth-clients", "no"]
            command += ["--tls-cert-file", certificate_path, "--tls-key-file", certificate_path]
        else:
            command += ["--port", port]
        super().__init__(command, Path(directory) / "redis.log", port, cwd=directory)

    def start(self):
        return super().start().wait_until_listening()


class Postgres(Process):
    stop_signal = signal.SIGINT  # SIGTERM would wait for the clients to disconnect.

    def __init__(self, directory):
        debian_directories = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb_path = Path(find_program("initdb", debian_directories)).resolve()
        self._bin_directory = initdb_path.parent
        # PostgreSQL does not run as root, and another user cannot access root's `directory`.
        self.data_directory = Path(tempfile.mkdtemp(prefix="talweg-postgres-"))
        options = {"cwd": self.data_directory}
        if os.geteuid() == 0:
            options["user"] = "nobody"
            shutil.chown(self.data_directory, "nobody")
        subprocess.run(
            [initdb_path, "-D", ".", "-U", "talweg", "-E", "UTF8", "-A", "trust", "--no-sync"],
            check=True,
            capture_output=True,
            **options,
        )
        port = find_free_port()
        self.url = f"postgresql://talweg@127.0.0.1:{port}/postgres"
        arguments = ["-D", ".", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        command = [self._bin_directory / "postgres", *arguments]
        super().__init__(command, Path(directory) / "postgres.log", port, **options)

    def start(self):
        super().start()
        self.wait_for(self._is_ready, "PostgreSQL to accept connections")
        return self

    def _is_ready(self):
        arguments = ["-q", "-h", "127.0.0.1", "-p", str(self.port)]
        return subprocess.run([self._bin_directory / "pg_isready", *arguments]).returncode == 0

    def __exit__(self, *_):
        self.resume_processes()
        self.stop()  # Unlike SIGKILL, this frees its shared memory.
        shutil.rmtree(self.data_directory)


class PgBouncer(Process):
    """Transaction pooling in which all clients of a database use one server session."""

    def __init__(self, directory, postgres):
        port = find_free_port()
        self.url = f"postgresql://talweg@127.0.0.1:{port}/postgres"
        configuration_path = postgres.data_directory / "pgbouncer.ini"
        configuration_path.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=talweg\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        command = [find_program("pgbouncer", ["/usr/sbin"]), configuration_path]
        super().__init__(command, Path(directory) / "pgbouncer.log", port, **postgres.popen_options)

    def start(self):
        return super().start().wait_until_listening()
