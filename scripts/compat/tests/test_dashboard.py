"""The HTTP port of a real cluster, read by Chromium and by Prometheus's own parser."""

import os
import re
import shutil
import signal
import urllib.error
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import browser, servers
from harness.deployment import wait_until
from harness.wire import HOST, Connection, command

DOCS = Path(__file__).parents[3] / "docs" / "dashboard.md"
MARKUP = '<img src=x onerror="document.title=1"><script>alert(1)</script>'


def info(connection: Connection, field: str) -> int:
    return int(re.search(rf"\n{field}:(\d+)", connection.call("INFO", "server").text.decode())[1])


def scrape(port: int) -> dict[str, dict[frozenset, float]]:
    """Each series by its name, and then by the values of its labels."""
    with Connection(port) as connection:
        url = f"http://{HOST}:{info(connection, 'http_port')}/metrics"
    with browser.direct.open(url) as response:
        families = list(text_string_to_metric_families(response.read().decode()))
    assert len({family.name for family in families}) == len(families)
    assert all(family.documentation and family.type != "unknown" for family in families)
    series = {}
    for sample in (sample for family in families for sample in family.samples):
        values = series.setdefault(sample.name.removeprefix("levee_"), {})
        assert frozenset(sample.labels.values()) not in values
        values[frozenset(sample.labels.values())] = sample.value
    return series


def of(*labels: str) -> frozenset:
    return frozenset(labels)


def test_metrics_parse_and_are_documented() -> None:
    with servers.levee_cluster(shards=1, replicas=1) as cluster:
        first, second = cluster.node_ports[0], cluster.node_ports[0] + 1
        with Connection(cluster.router_port) as router:
            router.pipeline([command("SET", "k", "v"), *[command("GET", key) for key in "kkkx"]])
            router.call("EVAL", "return redis.error_reply('WOE is me')", 0)
        wait_until("the replica to be level", lambda: "replica_lag_bytes" in scrape(first))
        master, replica, routed = scrape(first), scrape(second), scrape(cluster.router_port)
        with Connection(first) as node:
            os.kill(info(node, "process_id"), signal.SIGKILL)
        wait_until("the failover", lambda: "last_failover_outage_seconds" in scrape(second))
        successor = scrape(second)

    assert (master["keyspace_hits_total"], master["keyspace_misses_total"]) == (
        {of(): 3},
        {of(): 1},
    )
    assert master["errors_total"][of("WOE")] == 1
    assert master["command_calls_total"][of("get")] == 4
    buckets = [
        n for labels, n in master["command_duration_seconds_bucket"].items() if "get" in labels
    ]
    assert buckets == sorted(buckets)
    assert buckets[-1] == master["command_duration_seconds_count"][of("get")] == 4
    assert master["replica_lag_bytes"] == {of(f"{HOST}:{second}"): 0}
    assert [it["role"][of("master")] for it in (master, replica, successor)] == [1, 0, 1]
    assert successor["shard_epoch"][of("shard-1")] > master["shard_epoch"][of("shard-1")]
    assert routed["shard_slots"] == {of("shard-1"): 16384}
    assert routed["router_requests_total"][of()] >= 6
    assert "keys" not in routed, "a sum over all processes would count them twice"

    table = DOCS.read_text().split("\n## Metrics\n")[1].split("\n## ")[0]
    documented = {
        name
        for row in table.splitlines()
        if row.startswith("|")
        for name in re.findall(r"`(\w+)", row)
    }
    served = {
        re.sub("_(bucket|sum|count)$", "", name) for name in master | replica | routed | successor
    }
    assert documented == served


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and ChromeDriver")
def test_the_page_follows_a_cluster_through_a_failover() -> None:
    with (
        servers.levee_cluster(shards=2, replicas=1) as cluster,
        Connection(cluster.router_port) as router,
        browser.chromium() as page,
    ):
        address = f"{HOST}:{info(router, 'http_port')}"
        with Connection(cluster.node_ports[0]) as node:
            first_master = info(node, "process_id")
        hostile = MARKUP.encode() + b"\xff\x00\n" + "\u202eé".encode()
        router.pipeline([command("SET", hostile, 1), *[command("GET", hostile)] * 3000])
        assert router.call("CONFIG", "SET", "requirepass", "sesame").text == b"OK"
        assert router.call("AUTH", "sesame").text == b"OK"
        with pytest.raises(urllib.error.HTTPError, match="401"):
            browser.direct.open(f"http://{address}/")

        page.emulate(1440, 900, "dark")
        page.requests()
        page.open(f"http://default:sesame@{address}/")
        wait_until("a healthy cluster", lambda: page.texts("#verdict") == ["2 shards healthy"])
        assert page.texts("#shards .member b") == ["node-1", "node-3", "node-2", "node-4"]
        arcs = "[...document.querySelectorAll('#ring .owned')].map(e => e.getBBox().width > 150)"
        assert page.evaluate(arcs) == [True, True]
        assert page.texts("#ring .figure") == ["1"]
        assert page.texts("#hot-keys code") == [MARKUP + r"\xff\x00\n\u{202e}é"]
        assert page.texts("main img, main script") == []

        os.kill(first_master, signal.SIGKILL)
        wait_until("the failover", lambda: page.texts("#failovers li"))
        assert re.match(r"shard-1node-1 → node-3.*; took .* m?s$", page.texts("#failovers li")[0])
        wait_until(
            "the verdict", lambda: page.texts("#verdict") == ["Serving, 1 of 2 shards degraded"]
        )
        assert page.texts("#shards .state")[:2] == ["up", "down"]

        lines = "[...document.querySelectorAll('#plots .line')].map(e => e.getBBox().y)"
        assert all(0 <= top <= 100 for top in page.evaluate(lines))

        # Past the two controls in the header lie the plots, and then the shards.
        page.press(browser.TAB * 3 + browser.ARROW_LEFT)
        assert len(page.texts("#plots .cursor")) == 4
        page.press(browser.TAB * 2)
        assert page.texts("#ring text")[:2] == ["shard-1", "50%"]
        page.emulate(360, 740, "light")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        assert page.console() == []
        asked = page.requests()
        assert {re.sub(r"//.*@", "//", url).split("/")[2] for url in asked if url != "data:,"} == {
            address
        }

        os.kill(info(router, "process_id"), signal.SIGKILL)
        wait_until("the notice", lambda: page.texts("#verdict") == ["Connection lost"])
        assert "does not answer" in page.texts("#notice:not([hidden])")[0]
