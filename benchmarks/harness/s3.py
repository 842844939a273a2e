"""SeaweedFS as an S3 server with one bucket. It verifies request signatures."""

import json
import subprocess
from pathlib import Path

from obstore.store import S3Store

from benchmarks.harness.processes import Process, find_free_port, find_program

_ACCESS_KEY_ID = "talweg"
_SECRET_ACCESS_KEY = "s3-test-secret"
_COMPONENTS = ("master", "volume", "filer", "s3")


class S3(Process):
    """`environment` holds the AWS_* variables that a client needs."""

    url = "s3://talweg/blobs"

    def __init__(self, directory):
        data_directory = Path(directory) / "s3"
        data_directory.mkdir()
        identity = {
            "name": _ACCESS_KEY_ID,
            "credentials": [{"accessKey": _ACCESS_KEY_ID, "secretKey": _SECRET_ACCESS_KEY}],
            "actions": ["Admin", "Read", "Write"],
        }
        (data_directory / "users.json").write_text(json.dumps({"identities": [identity]}))
        self._ports = {}
        for component in _COMPONENTS:
            self._ports[f"{component}.port"] = find_free_port()
            self._ports[f"{component}.port.grpc"] = find_free_port()
        command = [
            *(find_program("weed"), "server", "-ip=127.0.0.1", "-dir=.", "-master.telemetry=false"),
            *("-s3", "-s3.config=users.json", "-s3.port.iceberg=0", "-volume.minFreeSpace=0"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=20", "-master.electionTimeout=1s"),
            *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
            *(f"-{option}={port}" for option, port in self._ports.items()),
        ]
        log_path = data_directory / "log"
        super().__init__(command, log_path, self._ports["s3.port"], cwd=data_directory)
        self.environment = {
            "AWS_ENDPOINT": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": _ACCESS_KEY_ID,
            "AWS_SECRET_ACCESS_KEY": _SECRET_ACCESS_KEY,
        }

    def wait_until_ready(self):
        """Wait until the server accepts connections, then create the bucket."""
        self.wait_until_listening()
        address = f"127.0.0.1:{self._ports['master.port']}.{self._ports['master.port.grpc']}"
        subprocess.run(
            [self.command[0], "shell", f"-master={address}"],
            input=b"s3.bucket.create -name talweg\n",
            check=True,
            capture_output=True,
        )
        return self

    def list_keys(self):
        options = {name.lower(): value for name, value in self.environment.items()}
        bucket = S3Store.from_url(self.url, client_options={"allow_http": True}, **options)
        return {item["path"] for item in bucket.list().collect()}

    def __exit__(self, *_):
        super().__exit__()
        for component in _COMPONENTS:  # SeaweedFS has no option for the location of these sockets.
            grpc_port = self._ports[f"{component}.port.grpc"]
            Path(f"/tmp/seaweedfs-{component}-grpc-{grpc_port}.sock").unlink(missing_ok=True)
