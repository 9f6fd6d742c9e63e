"""What COMMAND says. Cluster clients route by it, and it decides what the families must cover."""

from collections.abc import Iterator

import pytest

from conftest import Servers
from families import FAMILIES
from harness.checks import Pair, fields, may_lack_key_list
from harness.episodes import EVERY_FAMILY, Episodes
from harness.grammar import Via
from harness.wire import Command, Connection, Reply, command

# Commands that no family sends, and why.
NOT_IN_A_FAMILY = {
    "sync": "its reply is a snapshot, in each server's own encoding",
    "monitor": "its lines hold times and addresses, so test_monitor.py compares the rest",
}
# Redis has none of these, so conversations test them.
PATTERNS = {"cl.throttle"}
PATTERNS |= {f"cache.{verb}" for verb in ("get", "set", "absent", "release", "void")}
PATTERNS |= {f"warm.{verb}" for verb in ("begin", "set", "hset", "end")}
PATTERNS |= {f"lock.{verb}" for verb in ("acquire", "extend", "release", "info", "record")}
PATTERNS |= {"script|cache", "script|show", "txn", "txn|help", "txn|list", "txn|record"}
PATTERNS |= {f"txn|{verb}" for verb in ("prepare", "decide", "commit", "abort", "query", "forget")}
PATTERNS |= {"memory|hotkeys", "memory|bigkeys"}
FILTER_VERBS = ("reserve", "add", "insert", "exists", "mexists", "info", "scandump", "loadchunk")
PATTERNS |= {f"bf.{verb}" for verb in (*FILTER_VERBS, "madd", "card")}
PATTERNS |= {f"cf.{verb}" for verb in (*FILTER_VERBS, "addnx", "insertnx", "count", "del")}
PATTERNS |= {
    "relay",
    *(f"relay|{verb}" for verb in ("covers", "help", "reclaim", "report", "start", "woken")),
    *(f"relay|{verb}" for verb in ("as", "denied", "users")),
}
PATTERNS |= {"import", "import|help"}
PATTERNS |= {f"import|{verb}" for verb in ("apply", "end", "fence", "groups", "mark", "peek")}
# Redis tells clients to split these over the shards, which would break their NX and XX.
NEVER_SPLIT = {b"msetex"}
EXTENSIONS = {
    rule.name.lower().replace(" ", "|")
    for family in FAMILIES.values()
    for rule in family.rules
    if rule.extension
}


@pytest.fixture
def pair(compared: Servers) -> Iterator[Pair]:
    oracle_port, subject_port = compared.ports(Via.NODE)
    with Connection(oracle_port) as oracle, Connection(subject_port) as subject:
        yield Pair(oracle, subject)


@pytest.fixture
def names(pair: Pair) -> set[str]:
    listed = {item.text.decode() for item in pair.subject.call("COMMAND", "LIST").items}
    assert {"get", "client|setname"} <= listed
    return listed


def test_every_command_is_covered(names: set[str]) -> None:
    sent = [
        item.name.lower().split()
        for family in FAMILIES.values()
        for items in (family.rules, *family.scripts)
        for item in items
    ]
    covered = {words[0] for words in sent} | {"|".join(words) for words in sent}

    assert names - covered - PATTERNS == NOT_IN_A_FAMILY.keys()


@pytest.mark.parametrize("protocol", [2, 3])
def test_arity_flags_and_key_positions(pair: Pair, names: set[str], protocol: int) -> None:
    def summary(reply: Reply) -> object:
        (info,) = reply.items
        if not info.items:
            return None
        name, arity, flags, *first_last_step = info.items[:6]
        positions = [position.integer for position in first_last_step]
        categories, tips, key_specs = info.items[6:9]
        keys = [
            [part.raw for field, part in fields(spec) if field != b"notes"]
            for spec in key_specs.items
        ]
        unordered_tips = None if name.text in NEVER_SPLIT else {tip.raw for tip in tips.items}
        return name.text, arity.integer, flags.raw, positions, categories.raw, unordered_tips, keys

    pair.call(command("HELLO", protocol))
    differences = []
    for name in sorted(names - EXTENSIONS - PATTERNS):
        expected, actual = map(summary, pair.call(command("COMMAND", "INFO", name)))
        if expected != actual:
            differences.append(f"expected {expected}\nreceived {actual}")

    assert not differences, "\n".join(differences)


def is_malformed(server: Connection, request: Command) -> bool:
    *_, results = server.pipeline([command("FLUSHALL"), command("MULTI"), request, command("EXEC")])
    return any(map(may_lack_key_list, results.items))


def test_getkeys_on_random_commands(pair: Pair, pytestconfig: pytest.Config) -> None:
    seed, steps = pytestconfig.getoption("seed"), pytestconfig.getoption("steps")
    differences = {}
    episodes = Episodes(FAMILIES, Via.NODE, extensions=False)
    for episode in episodes.generate(EVERY_FAMILY, seed, steps):
        replies = pair.pipeline([command("COMMAND", "GETKEYS", *step.request) for step in episode])
        for step, (expected, actual) in zip(episode, replies, strict=True):
            if expected != actual and not is_malformed(pair.oracle, step.request):
                words = [word[:20] for word in step.request]
                differences[step.name] = f"{words}: {expected.raw[:90]} but {actual.raw[:90]}"

    assert not differences, "\n".join(differences.values())
