"""The examples in README.md and docs/. docs/development.md says which are run, and how."""

import os
import re
import shlex
import subprocess
import tomllib
from contextlib import ExitStack
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import pytest

from harness import servers
from harness.manual import PAGES, Block, as_redis_cli_shows, blocks
from harness.wire import HOST, Connection

LEVEE = os.environ["LEVEE_BIN"]
# A line with such a word might reach beyond the test's own ports and folder.
NAMES_A_PLACE = re.compile(
    r"[/~$]|\w\.\w|:\d{2}|^-[hpsu]$"
    r"|^--.*(port|host|bind|seed|join|cluster|dir|file|socket|tls|cert|key$|trace|daemon)"
)
# Tokens differ from run to run.
TOKEN = re.compile(r"\d{10,}")
SPARES = ("node-7", "node-8")


class Reader:
    """Follows one page from top to bottom, with a cluster like the README's to itself."""

    def __init__(self, folder: Path, running: ExitStack, *, needs_spares: bool = False) -> None:
        self.folder = folder
        self.running = running
        self.needs_spares = needs_spares

    @cached_property
    def cluster(self) -> servers.Cluster:
        cluster = self.running.enter_context(servers.levee_cluster(shards=3, replicas=1))
        seed = f"{HOST}:{cluster.node_ports[0]}"
        for name in SPARES if self.needs_spares else ():
            self.running.enter_context(servers.levee_spare(name, seed))
        return cluster

    def follow(self, block: Block) -> None:
        match block.language:
            case "text":
                self.converse(block)
            case "toml" if "[[table]]" in block.text:
                self.parse_mapping(block.text)
            case "toml":
                self.parse_cluster_file(block.text)
            case "conf":
                self.parse_redis_conf(block.text)
            case "sh":
                for program, *words in block.commands():
                    if program == "levee":
                        self.levee(words)
                    elif program == "redis-cli":
                        self.redis_cli(words)

    def run(self, *words: object, status: int = 0) -> str:
        done = subprocess.run(
            list(map(str, words)),
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=servers.PATIENCE_SECONDS,
        )
        assert done.returncode == status, f"{shlex.join(done.args)}\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    def converse(self, block: Block) -> None:
        if not block.text.startswith("> "):
            return
        tokens: dict[str, str] = {}
        with Connection(self.cluster.router_port) as connection:
            for request, printed in block.exchanges():
                words = [tokens.get(word, word) for word in shlex.split(request)]
                actual = as_redis_cli_shows(connection.call(*words))
                assert TOKEN.sub("TOKEN", actual) == TOKEN.sub("TOKEN", printed), request
                tokens.update(zip(TOKEN.findall(printed), TOKEN.findall(actual), strict=True))

    def redis_cli(self, words: list[str]) -> None:
        follows_redirections, port = ["-c"] if words[:1] == ["-c"] else [], 6379
        words = words[len(follows_redirections) :]
        if words[:1] == ["-p"]:
            port, words = int(words[1]), words[2:]
        if words and not words[0].startswith("-") and port in (6379, *range(7000, 7006)):
            first = self.cluster.node_ports[0]
            port = self.cluster.router_port if port == 6379 else first + port - 7000
            program = servers.redis_tool("redis-cli")
            self.run(program, "-e", "-h", HOST, "-p", port, *follows_redirections, *words)

    def levee(self, words: list[str]) -> None:
        # What follows these is not the parser's, and would swallow a `--help`.
        own = list(takewhile(lambda word: word not in ("--", "acl"), words))
        match [] if own != words or any(map(NAMES_A_PLACE.search, words)) else words:
            case ["cluster", *rest]:
                seed = f"{HOST}:{self.cluster.node_ports[0]}"
                is_decided = {"--yes", "-y", "--dry-run"} & set(rest)
                options = () if is_decided else ("--dry-run",)
                self.run(LEVEE, "cluster", "--seed", seed, *options, *rest)
            case ["bench", *rest] if not {"--requests", "-n"} & set(rest):
                self.run(LEVEE, "bench", "--port", self.cluster.router_port, "-n", 200, *rest)
            case ["node", *rest] if not rest or rest[0].startswith("--"):
                with servers.from_files("levee", {}, *rest, is_ready=b"\r\n"):
                    pass
            case _:
                # The parser takes each word in turn, and stops at this one.
                assert "Usage:" in self.run(LEVEE, *own, "--help")

    def parse_cluster_file(self, excerpt: str) -> None:
        """A node reads the file, and then fails to open its log, before it opens anything else."""
        (self.folder / "cluster.toml").write_text(completed(excerpt))
        options = ("--cluster", "cluster.toml", "--id", "nobody", "--logfile", "absent/log")
        output = self.run(LEVEE, "node", *options, status=1)
        assert "absent/log" in output, output

    def parse_mapping(self, text: str) -> None:
        """The command reads the mapping, and then refuses the file's name."""
        (self.folder / "mapping.toml").write_text(text)
        output = self.run(LEVEE, "warm", "mapping.toml", "--file", "rows", status=1)
        assert "cannot tell the format of rows" in output, output

    def parse_redis_conf(self, text: str) -> None:
        """A node reads the file, and then refuses the option."""
        (self.folder / "redis.conf").write_text(text)
        output = self.run(LEVEE, "node", "redis.conf", "--maxclients", "many", status=1)
        assert "--maxclients 'many'" in output, output


def completed(excerpt: str) -> str:
    """Adds the members that its shards name, and a shard for each member that has no job."""
    file = tomllib.loads(excerpt)
    members, shards = file.get("member", []), file.get("shard", [])
    listed = {member["name"] for member in members}
    copies = {name for shard in shards for name in (shard["master"], *shard.get("replicas", []))}
    holders = {member["name"] for member in members if not member.get("witness")} | copies or {"a"}
    for port, name in enumerate(sorted(holders), 100):
        if name not in listed:
            excerpt += f"[[member]]\nname = '{name}'\nport = {port}\n"
        if name not in copies:
            excerpt += f"[[shard]]\nname = 'of-{name}'\nmaster = '{name}'\n"
    return excerpt


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda it: it.name)
def test_the_examples_of(page: Path, tmp_path: Path) -> None:
    with ExitStack() as running:
        reader = Reader(tmp_path, running, needs_spares=SPARES[0] in page.read_text())
        for block in blocks(page):
            reader.follow(block)


def test_wrong_examples_are_caught(tmp_path: Path) -> None:
    with ExitStack() as running:
        reader = Reader(tmp_path, running)
        reader.follow(Block("conf", "maxmemory 1gb\n"))
        for language, text, complaint in [
            ("text", "> INCR visits\n(integer) 2\n", "INCR visits"),
            ("sh", "redis-cli -c -p 7000 GET a b\n", "wrong number of arguments"),
            ("sh", "until levee cluster failover shard-9; do :; done\n", "shard-9"),
            ("sh", "A=b bin/levee router --sead 10.0.0.1:7000\n", "unexpected argument"),
            ("toml", "[settings]\nmaxmemroy = '1gb'\n", "maxmemroy"),
            ("toml", "[[table]]\nnmae = 'products'\n", "nmae"),
            ("conf", "maxmemory plenty\n", "plenty"),
        ]:
            with pytest.raises(AssertionError, match=complaint):
                reader.follow(Block(language, text))
