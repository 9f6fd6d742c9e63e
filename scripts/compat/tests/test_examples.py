"""The shop in examples/, run as its README says."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from harness import servers

EXAMPLES = Path(__file__).parents[3] / "examples/python"


def test_the_guarded_shop_spares_its_database_and_is_never_stale() -> None:
    command = [sys.executable, EXAMPLES / "demo.py", os.environ["LEVEE_BIN"], "--json"]
    plain, guarded = json.loads(subprocess.check_output(command, timeout=180)).values()

    assert plain["penetration"]["queries"] == 1000
    assert guarded["penetration"]["queries"] < 50
    assert guarded["breakdown"]["queries"] == 1
    assert guarded["avalanche"]["queries"] == 200
    assert guarded["avalanche"]["most_at_once"] <= 16
    assert [plain[name]["stale_reads"] for name in ("update_race", "crash")] == [100, 101]
    assert [cost["stale_reads"] for cost in guarded.values()] == [0] * 5
    assert guarded["crash"]["queries"] == 2


def test_the_service_reads_and_updates_over_http(tmp_path: Path) -> None:
    fetch = build_opener(ProxyHandler({})).open
    with servers.levee_node() as port:
        command = [sys.executable, EXAMPLES / "serve.py", tmp_path / "shop.db"]
        command += [f"--levee-port={port}", "--port=0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
            try:
                url = service.stdout.readline().strip()
                assert json.load(fetch(url))["price"] == 100
                fetch(Request(url, b"250", method="PUT"))
                assert json.load(fetch(url))["price"] == 250
                with pytest.raises(HTTPError, match="404"):
                    fetch(url + "777")
                with pytest.raises(HTTPError, match="400"):
                    fetch(Request(url, b"free", method="PUT"))
            finally:
                service.terminate()
