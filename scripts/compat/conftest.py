"""Options and servers. Each server starts when first needed."""

from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from families import FAMILIES
from harness import servers
from harness.deployment import Deployment
from harness.episodes import EVERY_FAMILY
from harness.grammar import Via

PEERS = {"redis": servers.redis, "valkey": servers.valkey}


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("differential run").addoption
    option(
        "--family",
        action="append",
        choices=[*FAMILIES, EVERY_FAMILY],
        help="run only this family's random sequences; may be repeated",
    )
    option("--seed", default="1", help="the same seed gives the same commands (default: 1)")
    option("--steps", type=int, default=3000, help="commands in each random run (default: 3000)")
    option("--keep-going", action="store_true", help="list every distinct difference")
    option(
        "--subject",
        choices=["levee", *PEERS],
        default="levee",
        help="the server that is compared with Redis (default: levee)",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    # A file's tests go to one worker, in order, so that its servers start once. The many random
    # runs use each worker's own servers, and fill the gaps.
    for item in items:
        if item.path.parent.name == "database":
            item.add_marker(pytest.mark.xdist_group("database"))
        elif item.path.name != "test_differential.py":
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    if families := config.getoption("family"):
        wanted = [
            item
            for item in items
            if hasattr(item, "callspec") and item.callspec.params.get("family") in families
        ]
        config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
        items[:] = wanted


class Servers:
    """Ports of the oracle and of the server under test, for each way of reaching Levee."""

    def __init__(self, subject: str, running: ExitStack) -> None:
        self._subject = subject
        self._running = running
        self._ports: dict[Via, tuple[int, int]] = {}

    def ports(self, via: Via) -> tuple[int, int]:
        via = Via.ROUTER if via == Via.DATABASE else via
        if via not in self._ports:
            oracle = self._running.enter_context(servers.redis(clustered=via == Via.MEMBER))
            self._ports[via] = oracle, self._start_subject(via)
        return self._ports[via]

    def _start_subject(self, via: Via) -> int:
        start = self._running.enter_context
        if self._subject in PEERS:
            return start(PEERS[self._subject](clustered=via == Via.MEMBER))
        if via == Via.MEMBER:
            return start(servers.levee_cluster(shards=1)).node_ports[0]
        if via == Via.ROUTER:
            return start(servers.levee_cluster(shards=3)).router_port
        return start(servers.levee_node())


@pytest.fixture(scope="session")
def compared(pytestconfig: pytest.Config) -> Iterator[Servers]:
    with ExitStack() as running:
        yield Servers(pytestconfig.getoption("subject"), running)


@pytest.fixture(scope="module")
def cluster() -> Iterator[servers.Cluster]:
    with servers.levee_cluster(shards=3, replicas=1) as running:
        yield running


# Not for the session: an idle replicated cluster in each worker would slow the random runs.
@pytest.fixture(scope="module")
def deployed(pytestconfig: pytest.Config) -> Iterator[Deployment]:
    with ExitStack() as running:
        yield Deployment(PEERS.get(pytestconfig.getoption("subject")), running)
