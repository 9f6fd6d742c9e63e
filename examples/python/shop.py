"""One shop, written twice: with plain GET and SET, and with Levee's commands."""

from redis import Redis

from cache_aside import CacheAside, Send
from database import Database

KNOWN_PRODUCTS = "products:known"


def connect(port: int) -> Redis:
    return Redis(host="127.0.0.1", port=port, max_connections=2000, socket_timeout=60)


def key_of(product: int) -> str:
    return f"product:{product}"


class PlainShop:
    def __init__(self, database: Database, send: Send) -> None:
        self.database = database
        self.send = send

    def product(self, product: int) -> bytes | None:
        row: bytes | None = self.send("GET", key_of(product))
        if row is None and (row := self.database.product(product)):
            self.send("SET", key_of(product), row, "EX", 600)
        return row

    def set_price(self, product: int, price: int) -> None:
        self.database.set_price(product, price)
        self.send("DEL", key_of(product))


class GuardedShop(PlainShop):
    """Only its reads differ. A shop that adds a product would also add it to the filter."""

    def __init__(self, database: Database, send: Send) -> None:
        super().__init__(database, send)
        self.cache = CacheAside(send, fresh_seconds=600, lease_millis=30_000, wait_millis=30_000)
        self.send("BF.MADD", KNOWN_PRODUCTS, *database.product_ids())

    def product(self, product: int) -> bytes | None:
        if not self.send("BF.EXISTS", KNOWN_PRODUCTS, product):
            return None
        return self.cache.get(key_of(product), lambda: self.database.product(product))
