"""The files and directives of the installed peers, given to a Levee node."""

import os
import re
import signal
import subprocess
from itertools import chain
from pathlib import Path

import pytest

from harness import servers
from harness.checks import fields
from harness.ports import free_ports
from harness.wire import Connection

SAMPLES = {
    "redis": Path(os.environ["REDIS_PREFIX"], "etc/redis.conf"),
    "debian": Path(os.environ["DEBIAN_PREFIX"], "redis-server/etc/redis/redis.conf"),
}
# Each server has its own, whatever its file says.
PLACES = {"port", "dir", "pidfile", "logfile", "bind", "daemonize"}


def settings(port: int) -> dict[str, str]:
    with Connection(port) as connection:
        everything = fields(connection.call("CONFIG", "GET", "*"))
    return {name.decode(): value.text.decode() for name, value in everything}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_shipped_file_starts_a_node(name: str, tmp_path: Path) -> None:
    if not SAMPLES[name].exists():
        pytest.skip(f"NOT started: there is no {SAMPLES[name]}")
    text = SAMPLES[name].read_text()
    # Only the paths are changed, so that nothing is written outside the test's folder.
    text = re.sub(r"(?m)^(dir|pidfile) .*", rf"\1 {tmp_path}/\1", text)
    text = re.sub(r"(?m)^logfile .*", f"logfile {tmp_path}/log", text)
    (tmp_path / "redis.conf").write_text(text)
    (port,) = free_ports(1)
    words = [os.environ["LEVEE_BIN"], "node", tmp_path / "redis.conf", "--port", str(port)]
    # Debian's file asks for this by itself.
    words += [] if name == "debian" else ["--daemonize", "yes"]

    subprocess.run(words, check=True, timeout=servers.PATIENCE_SECONDS)
    with Connection(port) as node:
        try:
            assert node.call("SET", "k", "v").text == b"OK"
            assert node.call("CONFIG", "REWRITE").text == b"OK"
        finally:
            os.kill(int((tmp_path / "pidfile").read_text()), signal.SIGKILL)

    changed = set((tmp_path / "redis.conf").read_text().splitlines()) - set(text.splitlines())
    assert changed - {"daemonize yes"} == {f"port {port}"}
    (notice,) = re.findall("change nothing here: (.*)", (tmp_path / "log").read_text())
    assert {"hz", "repl-diskless-sync"} <= set(notice.split(", ")) <= set(text.split())


@pytest.mark.parametrize("peer", [servers.redis, servers.valkey])
def test_every_directive_of_a_peer_is_taken_at_its_default(peer, tmp_path: Path) -> None:
    with peer() as port:
        theirs = {name: value for name, value in settings(port).items() if name not in PLACES}
    file = tmp_path / "redis.conf"
    file.write_text("".join(f'{name} "{value}"\n' for name, value in theirs.items()))

    with servers.from_files("levee", {}, config_file=file) as port:
        ours = settings(port)
    # Valkey has its own word for a log of plain text.
    expected = {name: "text" if name == "log-format" else value for name, value in theirs.items()}
    assert {name: ours.get(name) for name in theirs} == expected


@pytest.mark.parametrize("peer", ["redis", "valkey"])
def test_a_file_that_a_peer_has_rewritten_gives_its_settings_and_users(
    peer: str, tmp_path: Path
) -> None:
    file = tmp_path / "redis.conf"
    file.write_text("")
    changes = {"maxmemory": "1073741824", "timeout": "300", "notify-keyspace-events": "AKE"}
    with servers.from_files(peer, {}, config_file=file) as port, Connection(port) as server:
        assert server.call("CONFIG", "SET", *chain(*changes.items())).text == b"OK"
        assert server.call("ACL", "SETUSER", "app", "on", ">pw", "~a:*", "+get").text == b"OK"
        assert server.call("CONFIG", "REWRITE").text == b"OK"

    with servers.from_files("levee", {}, config_file=file) as port, Connection(port) as node:
        assert settings(port).items() >= changes.items()
        assert node.call("AUTH", "app", "pw").text == b"OK"
        assert [node.call("GET", key).is_error for key in ("a:1", "b:1")] == [False, True]
