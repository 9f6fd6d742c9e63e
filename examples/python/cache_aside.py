"""Cache-aside for Python, over a redis-py client. Copy this file into your project."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from redis import RedisError

Send = Callable[..., Any]
"""A client's `execute_command`."""


class BusyError(Exception):
    """Nobody filled the key within the wait. The database was spared: tell the user to return."""


@dataclass(frozen=True)
class CacheAside:
    send: Send
    """The client's socket timeout must be longer than the wait."""
    fresh_seconds: int = 60
    stale_seconds: int = 30
    absent_seconds: int = 10
    jitter_percent: int = 10
    lease_millis: int = 5000
    """Longer than the slowest load."""
    wait_millis: int = 3000

    def get(self, key: str, load: Callable[[], bytes | None]) -> bytes | None:
        """The key's value, or None if it has no row. Of all who ask at once, one calls `load`."""
        reply: tuple[bytes, bytes | None, bytes | None] = self.send(
            "CACHE.GET", key, "LEASE", self.lease_millis, "WAIT", self.wait_millis
        )
        state, cached, token = reply
        if state in (b"busy", "busy"):
            raise BusyError(key)
        if token is None:
            return cached
        try:
            row = load()
        except Exception:
            self._answer("CACHE.RELEASE", key, token)
            if cached is None:
                raise
            # An old value is better than an error.
            return cached
        jitter = ("JITTER", self.jitter_percent)
        if row is None:
            self._answer("CACHE.ABSENT", key, token, "EX", self.absent_seconds, *jitter)
        else:
            lifetime = ("EX", self.fresh_seconds, "STALE", self.stale_seconds)
            self._answer("CACHE.SET", key, token, row, *lifetime, *jitter)
        return row

    def invalidate(self, key: str) -> None:
        """Call it after the database has committed a change to the row, and again if it fails."""
        self.send("DEL", key)

    def _answer(self, *command: object) -> None:
        # The caller has its row whether or not the cache takes it, and a lease left behind lapses.
        with suppress(RedisError):
            self.send(*command)
