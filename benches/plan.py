"""What the command line asked to measure, and in which order."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from .plot import Dot
from .servers import TWEMPROXY, Mode

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    names: Sequence[str]
    modes: Sequence[Mode]
    rows: re.Pattern[str]
    rounds: int | None
    seconds: float
    scale: float
    minutes: float
    dots: list[Dot] = field(default_factory=list)
    """What has been measured for the plot."""

    @property
    def servers(self) -> list[str]:
        return [name for name in self.names if name != TWEMPROXY]

    def wants(self, row: str) -> bool:
        return self.rows.search(row) is not None

    def scaled(self, keys: int) -> int:
        return max(1, round(keys * self.scale))

    def interleave(
        self, names: Sequence[str], measure: Callable[[str], T], default_rounds: int
    ) -> dict[str, list[T]]:
        """Takes turns, and rotates who starts, so that a noisy spell falls on all alike."""
        results: dict[str, list[T]] = {name: [] for name in names}
        for turn in range(self.rounds or default_rounds):
            for offset in range(len(names)):
                name = names[(turn + offset) % len(names)]
                results[name].append(measure(name))
        return results
