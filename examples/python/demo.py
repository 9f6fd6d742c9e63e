"""Plays five kinds of trouble against both shops, and prints what each cost."""

import argparse
import json
import resource
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Barrier

from database import PRODUCTS, QUERY_SECONDS, Database
from local_cluster import SHARDS, Cluster, start_cluster
from shop import GuardedShop, PlainShop, connect, key_of

CLIENTS = 1000
MAX_FILLS = 8
HOT = PRODUCTS[0]


@dataclass(frozen=True)
class Cost:
    queries: int
    most_at_once: int
    stale_reads: int


class Stage:
    """Each public method plays one kind of trouble."""

    def __init__(self, shop: PlainShop, cluster: Cluster) -> None:
        self._shop = shop
        self._cluster = cluster
        self._prices = dict.fromkeys(PRODUCTS, 100)
        self._stale_reads: list[int] = []

    def penetration(self) -> None:
        """1,000 clients ask for products that do not exist"""
        self._crowd(range(10_000, 10_000 + CLIENTS))

    def breakdown(self) -> None:
        """1,000 clients miss one hot key"""
        self._expire([HOT])
        self._crowd([HOT] * CLIENTS)

    def avalanche(self) -> None:
        """1,000 clients miss 200 keys that expired together"""
        self._expire(PRODUCTS)
        self._crowd(PRODUCTS[client % len(PRODUCTS)] for client in range(CLIENTS))

    def update_race(self) -> None:
        """a price changes during a slow read; then 100 reads"""
        self._read_slowly(meanwhile=self._raise_price)
        self._crowd([HOT] * 100)

    def crash(self) -> None:
        """the same, and its master is killed; then 100 of it, and all 200"""

        def crash_and_update() -> None:
            self._cluster.kill_master_of(key_of(HOT))
            # The router holds a read until the shard has a master again.
            self._shop.send("EXISTS", key_of(HOT))
            self._raise_price()

        self._read_slowly(meanwhile=crash_and_update)
        self._crowd([HOT] * 100 + list(PRODUCTS))

    def _expire(self, products: Iterable[int]) -> None:
        for product in products:
            self._shop.send("EXPIRE", key_of(product), 0)

    def _raise_price(self) -> None:
        self._shop.set_price(HOT, self._prices[HOT] + 1)
        self._prices[HOT] += 1

    def _read_slowly(self, meanwhile: Callable[[], None]) -> None:
        self._expire([HOT])
        self._shop.database.after_next_read[HOT] = meanwhile
        self._read(HOT)

    def _read(self, product: int) -> None:
        """A read is stale if it misses an update that had finished before it began."""
        least = self._prices.get(product)
        row = self._shop.product(product)
        if (row is None) != (least is None):
            raise RuntimeError(f"product {product} was read as {row!r}")
        if row and json.loads(row)["price"] < least:
            self._stale_reads.append(product)

    def _crowd(self, products: Iterable[int]) -> None:
        wanted = list(products)
        start = Barrier(len(wanted))

        def client(product: int) -> None:
            start.wait()
            self._read(product)

        with ThreadPoolExecutor(len(wanted)) as clients:
            list(clients.map(client, wanted))

    def cost_of(self, trouble: Callable[["Stage"], None]) -> Cost:
        database = self._shop.database
        database.queries = database.most_at_once = 0
        self._stale_reads.clear()
        trouble(self)
        return Cost(database.queries, database.most_at_once, len(self._stale_reads))


TROUBLES = (Stage.penetration, Stage.breakdown, Stage.avalanche, Stage.update_race, Stage.crash)
SHOPS = {"GET and SET": PlainShop, "CACHE.* and BF.*": GuardedShop}


def play(levee: Path, shop: type[PlainShop]) -> dict[str, Cost]:
    with TemporaryDirectory() as folder, start_cluster(levee, Path(folder)) as cluster:
        for node in cluster.nodes:
            node("CONFIG", "SET", "cache-max-fills", MAX_FILLS)
        with connect(cluster.router_port) as client:
            stage = Stage(shop(Database(Path(folder, "shop.db")), client.execute_command), cluster)
            return {trouble.__name__: stage.cost_of(trouble) for trouble in TROUBLES}


def show(costs: dict[str, dict[str, Cost]]) -> None:
    print(f"{SHARDS} shards with cache-max-fills {MAX_FILLS}; a query takes {QUERY_SECONDS} s.")
    print(f"\n{'':20}{'queries':>10}{'most at once':>14}{'stale reads':>13}")
    for trouble in TROUBLES:
        print(f"{trouble.__name__.replace('_', ' ').capitalize()}: {trouble.__doc__}")
        for name, by_trouble in costs.items():
            cost = by_trouble[trouble.__name__]
            print(f"  {name:18}{cost.queries:>10}{cost.most_at_once:>14}{cost.stale_reads:>13}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("levee", type=Path, help="the levee binary")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4 * CLIENTS, most_files))
    costs = {name: play(args.levee, shop) for name, shop in SHOPS.items()}
    if args.json:
        print(json.dumps(costs, default=asdict))
    else:
        show(costs)
