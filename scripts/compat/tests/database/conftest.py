"""One MariaDB and one node serve all these tests."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest
import redis

from database.tools import CRASH_SAFE, PASSWORD, Shop
from harness import servers
from harness.mariadb import MariaDB, Session, mariadb
from harness.wire import HOST

NUMBERS = count()


@pytest.fixture(scope="package")
def server() -> Iterator[MariaDB]:
    with mariadb(CRASH_SAFE) as running:
        sql = Session(running.port)
        sql("CREATE USER levee IDENTIFIED BY %s", PASSWORD)
        sql("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO levee")
        sql("GRANT SELECT ON `shop%`.* TO levee")
        yield running


@pytest.fixture(scope="package")
def node() -> Iterator[int]:
    with servers.levee_node() as port:
        yield port


@pytest.fixture
def shop(server: MariaDB, node: int, tmp_path: Path) -> Iterator[Shop]:
    name = f"shop{next(NUMBERS)}"
    Session(server.port)(f"CREATE DATABASE {name}")
    with redis.Redis(HOST, node, decode_responses=True) as cache, ExitStack() as running:
        cache.flushall()
        yield Shop(server, name, Session(server.port, name), cache, node, tmp_path, running)
