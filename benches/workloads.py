"""The terms in which the modules of `types` describe their data and their load.

Commands are templates, as `levee bench --help` describes them.
"""

from dataclasses import dataclass, replace

from .load import PIPELINE_TO_FILL, Load
from .plan import Plan

PIPELINE = 32
MILLION = 1_000_000


@dataclass(frozen=True)
class Data:
    """So many keys, with so many elements each."""

    fill: str
    """Sent once for each element of each key, with `{member}` naming that element."""
    keys: int
    elements: int
    numbers: int | None = None
    """How many values `{number}` takes; by default as many as there are elements."""
    member_size: int = 16
    value_size: int = 32

    def scaled(self, plan: Plan) -> "Data":
        if self.keys > self.elements:
            return replace(self, keys=plan.scaled(self.keys))
        return replace(self, elements=plan.scaled(self.elements))

    def load(self, commands: tuple[str, ...], pipeline: int, *flags: str) -> Load:
        flags += ("--members", str(self.elements), "--member-size", str(self.member_size))
        flags += ("--numbers", str(self.numbers or self.elements))
        return Load(commands, self.keys, pipeline, value_size=self.value_size, flags=flags)

    def filling(self) -> Load:
        requests = str(self.keys * self.elements)
        return self.load((self.fill,), PIPELINE_TO_FILL, "--requests", requests)


@dataclass(frozen=True)
class Mix:
    """A throughput row. Its writes should leave the data about as big as they found it."""

    name: str
    data: Data
    commands: tuple[str, ...]
    may_miss: bool = False
    """Whether null replies are expected."""
    target: float | None = None
    setup: tuple[str, ...] = ()
    """The words of a command that each server is sent first."""


@dataclass(frozen=True)
class Weight:
    """A memory row: resident bytes for each element, beyond the keys and the payload."""

    name: str
    data: Data
    payload: float
    """The bytes of one element: its member, and its value or score if it has one."""
    target: float | None = 2
