"""The harness itself: silent between two Redis servers, and loud when servers do differ."""

from collections.abc import Iterator

import pytest

from families import FAMILIES
from harness import servers
from harness.checks import Pair, full_iteration, member_of
from harness.differential import Comparison
from harness.episodes import EVERY_FAMILY, Episodes
from harness.expiry import deadline, time_left
from harness.grammar import Via
from harness.terms import INSTANTS_MS
from harness.wire import Connection, command

EPISODES = Episodes(FAMILIES, Via.NODE, extensions=False)


@pytest.fixture(scope="module")
def twins() -> Iterator[tuple[int, int]]:
    with servers.redis() as first, servers.redis() as second:
        yield first, second


def test_redis_agrees_with_itself(twins: tuple[int, int]) -> None:
    comparison = Comparison(*twins, protocol=3, reset=EPISODES.reset)

    differences = comparison.search(EPISODES.generate(EVERY_FAMILY, seed="1", steps=5000))

    assert [str(difference) for difference in differences] == []


def test_valkey_is_told_apart_in_one_step(twins: tuple[int, int]) -> None:
    with servers.valkey() as valkey:
        comparison = Comparison(twins[0], valkey, protocol=2, reset=EPISODES.reset)
        differences = comparison.search(EPISODES.generate("strings", seed="1", steps=500))

        assert ["DELEX"] in ([step.name for step in found.steps] for found in differences)


@pytest.mark.parametrize(
    ("check", "request_", "on_oracle", "on_subject"),
    [
        (time_left(1000), "TTL k", "SET k v EX 500", "SET k v EX 600"),
        (time_left(1000), "TTL k", "SET k v", "SET other v"),
        (
            deadline(1),
            "PEXPIRETIME k",
            f"SET k v PXAT {INSTANTS_MS[0]}",
            f"SET k v PXAT {INSTANTS_MS[0] + 1}",
        ),
        (full_iteration(1), "SCAN 0 COUNT 1", "MSET a 1 b 2 c 3", "MSET a 1 b 2"),
        (member_of(lambda _: command("KEYS", "*")), "RANDOMKEY", "SET a 1", "SET b 1"),
    ],
)
def test_lenient_checks_still_object(twins, check, request_, on_oracle, on_subject) -> None:
    with Connection(twins[0]) as oracle, Connection(twins[1]) as subject:
        pair = Pair(oracle, subject)
        pair.call(command("FLUSHALL"))
        oracle.call(*on_oracle.split())
        subject.call(*on_subject.split())

        assert check(pair, command(*request_.split())) is not None
