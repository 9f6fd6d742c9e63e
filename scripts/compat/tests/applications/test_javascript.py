"""Runs the programs in javascript/, each of which asserts what it sees."""

import os
import subprocess
from pathlib import Path

import pytest

from harness.deployment import COMPAT_DIR, Deployment, Entrance
from harness.servers import PATIENCE_SECONDS
from harness.wire import HOST


@pytest.mark.parametrize("entrance", ["node", "cluster", "router"])
@pytest.mark.parametrize("program", ["ioredis", "node-redis", "bullmq"])
def test_program(deployed: Deployment, program: str, entrance: Entrance) -> None:
    modules = Path(os.environ["JAVASCRIPT_PREFIX"], "node_modules")
    path = COMPAT_DIR / "javascript" / f"{program}.js"

    done = subprocess.run(
        ["node", path, entrance, HOST, str(deployed.port(entrance))],
        env={**os.environ, "NODE_PATH": str(modules)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE_SECONDS,
    )

    # Any other output is a client's warning about the server.
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stdout
