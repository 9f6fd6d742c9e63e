"""Writers and readers go on while processes die. Then no cached value differs from its row."""

import json
import os
import random
import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pymysql
import redis

from database.tools import ITEMS, Shop
from harness import servers
from harness.deployment import freeze, wait_until
from harness.mariadb import Session
from harness.wire import HOST

ROWS = 3000


class Crowd:
    """Few rows are written twice, so a missed change is seldom mended by a later one."""

    def __init__(self, shop: Shop, router: int) -> None:
        self.shop, self.done = shop, Counter[str]()
        self.cache = redis.Redis(HOST, router, decode_responses=True)
        self.next_rows = iter(random.Random(1).sample(range(1, 20 * ROWS), 20 * ROWS - 1))
        self.hot = 1

    def read(self, sql: Session, key: int | None = None) -> None:
        key = key or self.hot
        if token := self.cache.execute_command("CACHE.GET", f"item:{key}", "LEASE", 500)[2]:
            if rows := sql("SELECT version FROM items WHERE id = %s", key):
                value = json.dumps({"id": key, "version": rows[0][0]})
                self.cache.execute_command("CACHE.SET", f"item:{key}", token, value, "EX", 600)
            else:
                self.cache.execute_command("CACHE.ABSENT", f"item:{key}", token, "EX", 600)

    def write(self, sql: Session) -> None:
        key = next(self.next_rows) % (ROWS + 300) + 1
        with suppress(redis.RedisError):
            self.read(sql, key)
        self.hot = key
        if key % 10:
            sql(
                "INSERT INTO items VALUES (%s, 1) ON DUPLICATE KEY UPDATE version = version + 1",
                key,
            )
        else:
            sql("DELETE FROM items WHERE id = %s", key)

    @contextmanager
    def at_work(self, *jobs: Callable[[Session], None]) -> Iterator[None]:
        stop = threading.Event()

        def repeat(job: Callable[[Session], None]) -> None:
            while not stop.wait(0.02):
                with suppress(pymysql.MySQLError, redis.RedisError):
                    sql = self.shop.session()
                    while not stop.wait(0.003):
                        job(sql)
                        self.done[job.__name__] += 1

        with ThreadPoolExecutor(len(jobs)) as pool:
            workers = [pool.submit(repeat, job) for job in jobs]
            try:
                yield
            finally:
                stop.set()
            for worker in workers:
                worker.result()

    def go_on(self, writes: int = 80) -> None:
        goal = self.done["write"] + writes
        wait_until("more writes", lambda: self.done["write"] >= goal)

    def check(self) -> int:
        """Returns how many keys are cached."""
        rows, keys = dict(self.shop.sql("SELECT id, version FROM items")), range(1, ROWS + 301)
        pipeline = self.cache.pipeline(transaction=False)
        for key in keys:
            pipeline.execute_command("CACHE.GET", f"item:{key}", "LEASE", 1)
        cached = {
            key: json.loads(value)["version"] if value else None
            for key, (state, value, _) in zip(keys, pipeline.execute(), strict=True)
            if state in ("hit", "absent")
        }
        assert {key: (it, rows.get(key)) for key, it in cached.items() if it != rows.get(key)} == {}
        return len(cached)


def kill_master_of(key: str, cluster: servers.Cluster) -> None:
    with redis.RedisCluster(HOST, cluster.node_ports[0]) as members:
        node = members.get_node_from_key(key)
        os.kill(members.get_redis_connection(node).info("server")["process_id"], signal.SIGKILL)


def test_sync_the_database_and_a_master_are_killed(shop: Shop) -> None:
    shop.add_items(ROWS)
    with servers.levee_cluster(shards=3, replicas=1) as cluster:
        crowd, router = Crowd(shop, cluster.router_port), f"{HOST}:{cluster.router_port}"
        members = [word for port in cluster.node_ports for word in ("--seed", f"{HOST}:{port}")]
        first = shop.sync(ITEMS, *members, "--takeover", 3).catch_up()
        shop.run("warm", ITEMS, *members[:2])
        second = shop.sync(ITEMS, "--seed", router, "--takeover", 3)
        wait_until("the second to stand by", lambda: "standing by" in second.log)
        (position,) = crowd.cache.keys("levee:sync:*:position")
        with crowd.at_work(crowd.write, crowd.write, crowd.read, crowd.read):
            crowd.go_on()
            kill_master_of(position, cluster)
            crowd.go_on()
            shop.restart()
            crowd.go_on()
            wait_until(
                "a copy to work", lambda: any(it.metrics()["active"] for it in (first, second))
            )
            active, other = (first, second) if first.metrics()["active"] else (second, first)
            active.process.kill()
            crowd.go_on()
            other.catch_up()
            crowd.go_on()
        other.catch_up()
        assert crowd.check() > ROWS / 4
        assert (first.log + second.log).count("deleting every key") == 1, "only the first start"


def test_warm_races_with_writers_and_starts_over_after_a_failover(shop: Shop) -> None:
    shop.add_items(ROWS)
    with servers.levee_cluster(shards=2, replicas=1) as cluster:
        crowd, seed = Crowd(shop, cluster.router_port), f"{HOST}:{cluster.node_ports[1]}"
        sync = shop.sync(ITEMS, "--seed", seed).catch_up()

        def write(sql: Session) -> None:
            sql(
                "UPDATE items SET version = version + 1 WHERE id = %s", next(crowd.next_rows) % ROWS
            )

        with crowd.at_work(write):
            warm, log = shop.start(shop.command("warm", ITEMS, "--seed", seed, "--rate", ROWS // 2))
            wait_until("the first keys", lambda: crowd.cache.dbsize() > 100)
            freeze(warm)
            kill_master_of("item:1", cluster)
            warm.send_signal(signal.SIGCONT)
            assert warm.wait(60) == 0, log.read_text()
        sync.catch_up()
        assert "reading items again" in log.read_text()
        assert crowd.check() > ROWS / 4
        assert shop.sql("SELECT COUNT(*) FROM items WHERE version > 0")[0][0] > 20
