"""The tables in docs/ that list commands and directives, held against running servers."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from conftest import Servers
from harness import servers
from harness.checks import fields
from harness.grammar import Via
from harness.wire import Connection, Reply

DOCS = Path(__file__).parents[3] / "docs"
OLDER_SPELLINGS = re.compile(
    "ziplist|slave|primary|_cpulist|lua-time-limit|lua-enable-deprecated|commandlog-.*execution"
)


def rows(page: str, heading: str) -> list[list[str]]:
    """The cells of every table under a heading."""
    section = (DOCS / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [re.split(r" ?\| ?", line)[1:-1] for line in section.splitlines() if "| `" in line]


def quoted(cell: str) -> list[str]:
    return re.findall("`(.+?)`", cell)


def commands_under(heading: str) -> set[str]:
    names = (name for row in rows("commands.md", heading) for name in quoted(row[0]))
    return {name.lower().replace(" ", "|") for name in names}


def in_redis_7_4(documented: Reply) -> Iterator[str]:
    for name, reply in fields(documented):
        about = dict(fields(reply))
        if int(about[b"since"].text.split(b".")[0]) < 8:
            yield name.decode()
            yield from in_redis_7_4(about[b"subcommands"]) if b"subcommands" in about else ()


def test_commands_left_out_and_added(compared: Servers) -> None:
    oracle_port, subject_port = compared.ports(Via.NODE)
    with Connection(oracle_port) as oracle, Connection(subject_port) as subject:
        theirs = set(in_redis_7_4(oracle.call("COMMAND", "DOCS")))
        ours = {item.text.decode() for item in subject.call("COMMAND", "LIST").items}

    # A command that is left out stands for its subcommands.
    left_out = {name for name in theirs - ours if "|" not in name or name.split("|")[0] in ours}
    assert commands_under("Left out") == left_out
    assert commands_under("Added") == ours - theirs


@pytest.fixture(scope="module")
def node() -> Iterator[Connection]:
    with servers.levee_node() as port, Connection(port) as connection:
        yield connection


def test_directives(node: Connection) -> None:
    everything = fields(node.call("CONFIG", "GET", "*"))
    settings = {name.decode(): value.text.decode() for name, value in everything}
    table = rows("configuration.md", "Directives")
    meaningless = {name for row in table if len(row) == 2 for name in quoted(row[1])}
    described = {quoted(row[0])[0]: row for row in table if len(row) == 4}

    assert described.keys() | meaningless == {n for n in settings if not OLDER_SPELLINGS.search(n)}
    for name, (_, default, live, _) in described.items():
        # The node was given its port, and a default that is not quoted is told in words.
        if name != "port" and default.startswith(("`", "none")):
            assert settings[name] == (default.strip("`") if default[0] == "`" else ""), name
        refusal = node.call("CONFIG", "SET", name, settings[name]).raw
        assert (b"immutable" not in refusal) == (live == "yes"), name
