"""The shop's SQLite database, which counts what is asked of it."""

import json
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from threading import Lock

PRODUCTS = range(1, 201)
# SQLite answers in microseconds, so each query is padded to what a busy server would take.
QUERY_SECONDS = 0.05


class Database:
    def __init__(self, path: Path) -> None:
        self.queries = 0
        self.most_at_once = 0
        self.after_next_read: dict[int, Callable[[], None]] = {}
        """Runs between reading a product's row and returning it, to stage a race."""
        self._running = 0
        self._lock = Lock()
        self._sqlite = sqlite3.connect(path, check_same_thread=False)
        with self._sqlite:
            self._sqlite.execute(
                "CREATE TABLE IF NOT EXISTS products (id INTEGER PRIMARY KEY, name, price)"
            )
            self._sqlite.executemany(
                "INSERT OR IGNORE INTO products VALUES (?, ?, 100)",
                [(product, f"Teapot no. {product}") for product in PRODUCTS],
            )

    def product(self, product: int) -> bytes | None:
        with self._lock:
            self.queries += 1
            self._running += 1
            self.most_at_once = max(self.most_at_once, self._running)
            query = "SELECT name, price FROM products WHERE id = ?"
            row = self._sqlite.execute(query, (product,)).fetchone()
        time.sleep(QUERY_SECONDS)
        with self._lock:
            self._running -= 1
        if interruption := self.after_next_read.pop(product, None):
            interruption()
        return json.dumps({"name": row[0], "price": row[1]}).encode() if row else None

    def product_ids(self) -> list[int]:
        with self._lock:
            return [product for (product,) in self._sqlite.execute("SELECT id FROM products")]

    def set_price(self, product: int, price: int) -> None:
        with self._lock, self._sqlite:
            self._sqlite.execute("UPDATE products SET price = ? WHERE id = ?", (price, product))
