"""A client generated from the OpenAPI document compiles and runs. It needs the npm registry."""

import json
import shutil
import subprocess
from pathlib import Path

from benchmarks.harness.processes import find_program


def test_generated_client_compiles_and_runs(server, tmp_path):
    shutil.copytree(Path(__file__).with_name("typescript"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "openapi.json").write_text(server.client.get("/openapi.json").text)
    find_program("npm")
    for command in (
        "npm install --no-audit --no-fund --ignore-scripts",
        # Not in package.json, because it requires an older version of TypeScript.
        "npx -y openapi-typescript@7.13.0 openapi.json -o talweg.ts --default-non-nullable=false",
        "npx tsc --strict --noEmit --target esnext --module nodenext client.ts",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True)
    script = f"import('./client.ts').then(m => m.run('{server.url}')).then(JSON.stringify)"
    output = subprocess.check_output(["node", "-e", f"{script}.then(console.log)"], cwd=tmp_path)
    assert json.loads(output) == {"value": 2, "submitted": True, "code": "invalid_request"}
