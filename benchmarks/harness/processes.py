"""Subprocess management, loopback ports and polling."""

import os
import random
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

_POLL_INTERVAL_SECONDS = 0.03
_LOG_TAIL_LENGTH = 4000


class MissingProgramError(RuntimeError):
    def __init__(self, program_name):
        super().__init__(f"{program_name} is not installed")
        self.program_name = program_name


def find_program(name, extra_directories=()):
    """Return the path of an executable in PATH or `extra_directories`."""
    search_path = os.pathsep.join([os.environ["PATH"], *map(str, extra_directories)])
    program_path = shutil.which(name, path=search_path)
    if program_path is None:
        raise MissingProgramError(name)
    return program_path


def find_free_port():
    """Return a free port below the ephemeral range, where no outgoing connection can take it."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, description="the condition", timeout_seconds=60):
    """Poll `condition()`, and return its first truthy value. Raises TimeoutError."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Timed out after {timeout_seconds} s waiting for {description}.")
        time.sleep(_POLL_INTERVAL_SECONDS)
    return value


def is_alive(process):
    """Return whether a `psutil.Process` exists and is not a zombie."""
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def read_peak_rss_bytes(pid):
    """Return Linux's high-water mark of a process's resident set, which includes mapped files."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


class Process:
    """A subprocess that can be stopped, killed, suspended and restarted.

    It starts on construction, in a new session, and appends its output to `log_path`. As a context
    manager, it kills the process and its descendants on exit.
    """

    stop_signal = signal.SIGTERM

    def __init__(self, command, log_path, port=None, **popen_options):
        self.command = [str(argument) for argument in command]
        self.log_path = Path(log_path)
        self.port = port
        self.popen_options = popen_options
        self.start()

    def start(self):
        with self.log_path.open("ab") as log_file:
            self.popen = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
                **self.popen_options,
            )
        return self

    @property
    def pid(self):
        return self.popen.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def get_process_tree(self):
        """Return this process and its descendants as `psutil.Process`, or [] if it has exited."""
        with suppress(psutil.NoSuchProcess):
            if self.popen.poll() is None:
                root = psutil.Process(self.pid)
                return [root, *root.children(recursive=True)]
        return []

    def wait_for(self, condition, description, timeout_seconds=60):
        """Call `wait_until`, but fail early if the process exits. Errors include its log."""

        def check_condition():
            if self.popen.poll() is not None:
                raise RuntimeError(
                    f"{self.command} exited while waiting for {description}:\n"
                    f"{self.log[-_LOG_TAIL_LENGTH:]}"
                )
            return condition()

        try:
            return wait_until(check_condition, description, timeout_seconds)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.log[-_LOG_TAIL_LENGTH:]}") from None

    def wait_until_listening(self, timeout_seconds=200):
        self.wait_for(lambda: is_listening(self.port), f"port {self.port} to open", timeout_seconds)
        return self

    def stop(self, timeout_seconds=30):
        """Send `stop_signal` to the main process only, and return its exit status."""
        self.popen.send_signal(self.stop_signal)
        return self.popen.wait(timeout_seconds)

    def kill(self):
        """Send SIGKILL to the whole process tree."""
        self._signal_process_tree(signal.SIGKILL)
        self.popen.wait()

    def suspend_processes(self):
        self._signal_process_tree(signal.SIGSTOP)

    def resume_processes(self):
        self._signal_process_tree(signal.SIGCONT)

    def _signal_process_tree(self, signal_number):
        for process in self.get_process_tree():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal_number)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.resume_processes()
        self.kill()
        with suppress(ProcessLookupError):  # Orphans are still in the process group.
            os.killpg(self.pid, signal.SIGKILL)
