"""Leaves out the generated requests that span slots, which only a single Redis serves."""

from collections.abc import Container, Iterable, Iterator, Sequence

from redis.crc import key_slot

from harness.grammar import Step
from harness.wire import Connection, Reply


def routable(
    episodes: Iterable[Sequence[Step]], oracle_port: int, split: Container[str]
) -> Iterator[list[Step]]:
    """Redis says which words are keys: a wrong count of keys turns an option into one."""
    with Connection(oracle_port) as oracle:
        for steps in episodes:
            yield [
                step
                for step in steps
                if step.name in split
                or _fits_one_slot(oracle.call("COMMAND", "GETKEYS", *step.request))
            ]


def _fits_one_slot(keys: Reply) -> bool:
    return len({key_slot(key.text or b"") for key in keys.items}) <= 1
