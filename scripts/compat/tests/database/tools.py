"""`levee warm` and `levee sync`, run as a user runs them."""

import os
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import redis

from harness.deployment import wait_until
from harness.mariadb import BINLOG, MariaDB, Session
from harness.ports import free_ports
from harness.servers import PATIENCE_SECONDS
from harness.wire import HOST

PASSWORD = "s3cret/with@odd#signs"
# With these a crash is no reason to delete every key, which would hide a missed change.
CRASH_SAFE = (*BINLOG, "--sync-binlog=1")

ITEMS = """
[[table]]
name = "items"
keys = ["item:{id}"]
ttl = 600
"""


@dataclass
class Sync:
    process: subprocess.Popen[bytes]
    port: int
    log_path: Path

    @property
    def log(self) -> str:
        return self.log_path.read_text()

    def metrics(self) -> dict[str, float]:
        assert self.process.poll() is None, self.log
        url = f"http://{HOST}:{self.port}/metrics"
        with suppress(OSError), build_opener(ProxyHandler({})).open(url) as page:
            pairs = (line.split() for line in page.read().decode().splitlines() if line[0] != "#")
            return {name.removeprefix("levee_sync_"): float(value) for name, value in pairs}
        return {}

    def catch_up(self) -> "Sync":
        """Waits until its lag says that all that is committed by now has been invalidated."""
        began = time.monotonic()

        def is_level() -> bool:
            waited, metrics = time.monotonic() - began, self.metrics()
            assert waited < PATIENCE_SECONDS - 1, self.log
            return bool(metrics.get("active")) and metrics.get("lag_seconds", waited) < waited

        wait_until(
            "sync to begin", lambda: self.metrics().get("active") and "following" in self.log
        )
        began = time.monotonic()
        wait_until("sync to catch up", is_level)
        return self

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(PATIENCE_SECONDS) == 0, self.log


@dataclass
class Shop:
    """A database of its own, and an empty cache."""

    server: MariaDB
    name: str
    sql: Session
    cache: redis.Redis
    seed: int
    folder: Path
    running: ExitStack

    def url(self, user: str = "levee", password: str = PASSWORD) -> str:
        return f"mysql://{user}:{quote(password, safe='')}@{HOST}:{self.server.port}/{self.name}"

    def session(self) -> Session:
        return Session(self.server.port, self.name)

    def restart(self, *, cleanly: bool = False, options: tuple[str, ...] = CRASH_SAFE) -> None:
        self.server.stop(cleanly=cleanly)
        self.server.start(options)
        self.sql = self.session()

    def add_items(self, count: int) -> None:
        self.sql("CREATE TABLE items (id INT PRIMARY KEY, version INT NOT NULL DEFAULT 0)")
        self.sql(f"INSERT INTO items (id) SELECT seq FROM seq_1_to_{count}")

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def command(self, verb: str, mapping: str, *words: object, url: str | None = None) -> list[str]:
        """An empty URL leaves the database out."""
        file = self.write(f"mapping-{abs(hash(mapping))}.toml", mapping)
        database = () if url == "" else ("--database", url or self.url())
        seed = () if "--seed" in words else ("--seed", f"{HOST}:{self.seed}")
        return [*map(str, (os.environ["LEVEE_BIN"], verb, file, *database, *seed, *words))]

    def run(
        self, verb: str, mapping: str, *words: object, url: str | None = None, status: int = 0
    ) -> str:
        command = self.command(verb, mapping, *words, url=url)
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        output = done.stdout + done.stderr
        assert done.returncode == status, output
        assert "s3cret" not in output
        return output

    def start(self, command: list[str]) -> tuple[subprocess.Popen[bytes], Path]:
        log_path = self.folder / f"{len(list(self.folder.iterdir()))}.log"
        with log_path.open("wb") as log:
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)
        self.running.enter_context(process)
        self.running.callback(process.kill)
        return process, log_path

    def sync(self, mapping: str = ITEMS, *words: object) -> Sync:
        (port,) = free_ports(1)
        process, log_path = self.start(
            self.command("sync", mapping, "--metrics-port", port, *words)
        )
        return Sync(process, port, log_path)

    def fill(self, *keys: str) -> None:
        self.cache.mset(dict.fromkeys(keys, "cached"))

    def keys(self, pattern: str = "item*") -> set[str]:
        return set(self.cache.keys(pattern))
