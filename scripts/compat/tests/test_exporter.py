"""Debian's prometheus-redis-exporter, as it comes."""

import os
import socket
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from harness.deployment import Deployment, Entrance, wait_until
from harness.ports import free_ports
from harness.wire import HOST, Connection, command

NAME = "prometheus-redis-exporter"
EXPORTER = Path(os.environ["DEBIAN_PREFIX"], NAME, "usr/bin", NAME)
# A member serves some of these.
TAGS = [f"{{{number}}}" for number in range(50)]
SLOW_SCRIPT = """
local function now() local t = redis.call('time') return t[1] * 1e6 + t[2] end
local start = now() while now() - start < 30000 do for _ = 1, 20000 do end end"""


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def scrape(target: int, key: str) -> tuple[dict[str, float], str]:
    """The samples, and the exporter's log."""
    (port,) = free_ports(1)
    options = [f"-redis.addr=redis://{HOST}:{target}", f"-web.listen-address={HOST}:{port}"]
    options += [f"-check-single-keys={key}", "-export-client-list", "-include-config-metrics"]
    options += ["-include-system-metrics", "-ping-on-connect"]
    with subprocess.Popen([EXPORTER, *options], stderr=subprocess.PIPE, text=True) as exporter:
        try:
            wait_until("the exporter to listen", lambda: is_listening(port))
            page = build_opener(ProxyHandler({})).open(f"http://{HOST}:{port}/metrics", timeout=30)
            lines = page.read().decode().splitlines()
        finally:
            exporter.terminate()
        log = exporter.communicate()[1]
    pairs = (line.rsplit(" ", 1) for line in lines if line.startswith("redis_"))
    return {name.removeprefix("redis_"): float(value) for name, value in pairs}, log


@pytest.mark.skipif(not EXPORTER.exists(), reason="the package is fetched with apt")
@pytest.mark.parametrize("entrance", ["node", "cluster", "router"])
def test_a_scrape(deployed: Deployment, entrance: Entrance) -> None:
    port = deployed.port(entrance)
    with Connection(port) as client:
        tag = next(tag for tag in TAGS if client.call("EXISTS", tag).raw == b":0\r\n")
        client.pipeline(
            [
                command("CONFIG", "RESETSTAT"),
                command("CONFIG", "SET", "latency-monitor-threshold", 25),
                command("RPUSH", f"{tag}list", 1, 2, 3),
                command("SET", f"{tag}a", 1, "EX", 1000),
                command("GET", f"{tag}a"),
                command("GET", f"{tag}none"),
                command("GET", f"{tag}list"),
                command("EVAL", SLOW_SCRIPT, 1, tag),
                command("CONFIG", "SET", "latency-monitor-threshold", 0),
            ]
        )
        samples, log = scrape(port, f"{tag}list")

    assert [line for line in log.splitlines() if "level=info" not in line] == []
    expected = {
        "up": 1,
        'exporter_last_scrape_error{err=""}': 0,
        "cluster_enabled": int(entrance == "cluster"),
        'db_keys{db="db0"}': 2,
        'db_keys_expiring{db="db0"}': 1,
        f'key_size{{db="db0",key="{tag}list"}}': 3,
        'commands_total{cmd="get"}': 3,
        'commands_failed_calls_total{cmd="get"}': 1,
        'errors_total{err="WRONGTYPE"}': 1,
        "keyspace_misses_total": 1,
    }
    assert {name: samples.get(name) for name in expected} == expected
    least = {
        "connected_clients": 2,
        "memory_used_bytes": 1,
        "memory_used_rss_bytes": 1 << 20,
        "total_system_memory_bytes": 0 if entrance == "router" else 1 << 20,
        "cpu_user_seconds_total": 0.001,
        "slowlog_length": 1,
        "last_slow_execution_duration_seconds": 0.01,
        'latency_spike_duration_seconds{event_name="command"}': 0.03,
        'commands_duration_seconds_total{cmd="eval"}': 0.03,
        'latency_percentiles_usec{cmd="eval",quantile="50"}': 30_000,
    }
    assert [name for name, bound in least.items() if samples.get(name, 0) < bound] == []
