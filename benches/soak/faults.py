"""A cluster with two routers, and what is done to it.

The first shard's members and the first router are never struck, so they can show a leak.
"""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from random import Random

from ..clusters import Cluster, start_cluster
from ..machine import BOTH_CORES, BenchError, free_port, spawn
from ..servers import LEVEE, LEVEE_BIN, Server

SHARDS = 3
# So that logs are rewritten, and backlogs fill, early in the run.
FLAGS = ("--auto-aof-rewrite-min-size", "8mb", "--repl-backlog-size", "2mb")
OUTAGE_SECONDS = 2


@dataclass
class Site:
    cluster: Cluster
    start_router: Callable[[int], Server]
    steady_router: Server
    frail_router: Server
    random: Random
    weight: int = 1

    def steady(self) -> dict[str, Server]:
        members = self.cluster.members
        return {"master": members[0], "replica": members[SHARDS], "router": self.steady_router}

    def victim(self, is_master: bool) -> int:
        shard = self.random.randrange(1, SHARDS)
        master = int(self.cluster.status()["shards"][shard]["master"][1:])
        return master if is_master else (master + SHARDS) % (2 * SHARDS)

    def change(self, *words: str) -> None:
        done = self.cluster.run(*words, "--yes")
        if done.returncode != 0:
            raise BenchError(f"{' '.join(words)} failed: {(done.stdout + done.stderr).decode()}")


@contextmanager
def start_site() -> Iterator[Site]:
    with start_cluster(SHARDS, flags=FLAGS) as cluster, ExitStack() as running:

        def start_router(port: int) -> Server:
            (folder := cluster.file.parent / f"router-{port}").mkdir(exist_ok=True)
            command = [LEVEE_BIN, "router", "--cluster", cluster.file, "--port", port]
            router = Server(LEVEE, port, running.enter_context(spawn(BOTH_CORES, command, folder)))
            router.wait_until_serving()
            return router

        steady = start_router(free_port())
        yield Site(cluster, start_router, steady, start_router(free_port()), Random(1))


def kill(server: Server) -> None:
    server.process.child.kill()
    server.process.child.wait()
    time.sleep(OUTAGE_SECONDS)


def kill_master(site: Site) -> None:
    kill(site.cluster.members[victim := site.victim(is_master=True)])
    site.cluster.restart(victim)


def kill_replica(site: Site) -> None:
    kill(site.cluster.members[victim := site.victim(is_master=False)])
    site.cluster.restart(victim)


def kill_router(site: Site) -> None:
    kill(site.frail_router)
    site.frail_router = site.start_router(site.frail_router.port)


def freeze(server: Server) -> None:
    server.process.child.send_signal(signal.SIGSTOP)
    time.sleep(OUTAGE_SECONDS)
    server.process.child.send_signal(signal.SIGCONT)


def freeze_master(site: Site) -> None:
    freeze(site.cluster.members[site.victim(is_master=True)])


def freeze_replica(site: Site) -> None:
    freeze(site.cluster.members[site.victim(is_master=False)])


def freeze_router(site: Site) -> None:
    freeze(site.frail_router)


def fail_over(site: Site) -> None:
    site.change("failover", f"m{site.victim(is_master=False)}")


def reshard(site: Site) -> None:
    site.weight = 3 - site.weight
    site.change("set-weight", "s1", str(site.weight))


FAULTS = (
    kill_master,
    reshard,
    kill_router,
    freeze_master,
    kill_replica,
    fail_over,
    freeze_replica,
    freeze_router,
)
