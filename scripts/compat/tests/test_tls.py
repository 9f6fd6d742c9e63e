"""Clients built on OpenSSL against Levee's TLS, and Levee's client against Redis's."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
import redis

from harness import servers
from harness.ports import free_ports
from harness.wire import HOST

CERTIFICATE = f"-subj /CN=levee -addext subjectAltName=IP:{HOST} -addext basicConstraints=CA:false"
FILES = ("--cacert", "ca.crt", "--cert", "levee.crt", "--key", "levee.key")


def run(folder: Path, *words: object) -> str:
    done = subprocess.run([*map(str, words)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Has the files that the commands in docs/security.md make."""
    folder = tmp_path_factory.mktemp("tls")
    signed = f"{CERTIFICATE} -CA ca.crt -CAkey ca.key -keyout levee.key -out levee.crt"
    for subject in "-subj /CN=authority -keyout ca.key -out ca.crt", signed:
        request = f"req -x509 -newkey rsa:2048 -noenc {subject}"
        run(folder, servers.redis_tool("openssl"), *request.split())
    return folder


@pytest.fixture(scope="module")
def ports(folder: Path) -> Iterator[range]:
    """Of three masters and then a router."""
    ports = free_ports(4)
    text = "[tls]\ncert_file = 'levee.crt'\nkey_file = 'levee.key'\nca_file = 'ca.crt'\n"
    text += f"require_client_certs = true\n[[router]]\nname = 'router'\nport = {ports[3]}\n"
    for port in ports[:3]:
        text += f"[[member]]\nname = 'm{port}'\nport = {port}\n"
        text += f"[[shard]]\nname = 's{port}'\nmaster = 'm{port}'\n"
    (folder / "cluster.toml").write_text(text)
    command = [os.environ["LEVEE_BIN"], "up"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as up:
        try:
            assert any("Ctrl-C" in line for line in up.stdout)
            yield ports
        finally:
            up.terminate()


def options(folder: Path) -> dict[str, object]:
    files = {"ssl_ca_certs": "ca.crt", "ssl_certfile": "levee.crt", "ssl_keyfile": "levee.key"}
    return {"ssl": True} | {option: str(folder / name) for option, name in files.items()}


def test_redis_py_reaches_members_and_the_router(folder: Path, ports: range) -> None:
    values = {f"key:{number}": os.urandom(number**3) for number in range(100)}
    with redis.RedisCluster(HOST, ports[0], **options(folder)) as cluster:
        cluster.mset_nonatomic(values)
    with redis.Redis(HOST, ports[3], **options(folder)) as router, router.pubsub() as listener:
        assert router.mget(values) == list(values.values())
        listener.subscribe("news")
        assert listener.get_message(timeout=30)["type"] == "subscribe"
        router.publish("news", "sealed")
        assert listener.get_message(timeout=30)["data"] == b"sealed"


def test_redis_cli_follows_redirections_and_downloads(folder: Path, ports: range) -> None:
    cli = (servers.redis_tool("redis-cli"), "--tls", *FILES, "-p", ports[0])
    assert [run(folder, *cli, "-c", "INCR", key) for key in "abcd"] == ["1\n"] * 4
    run(folder, *cli, "--rdb", "copy.rdb")
    run(folder, servers.redis_tool("redis-check-rdb"), "copy.rdb")


def test_import_follows_a_redis_over_tls(folder: Path, ports: range) -> None:
    (secure,) = free_ports(1)
    directives = ["--tls-port", str(secure), "--repl-diskless-sync-delay", "0"]
    for directive, name in ("cert", "levee.crt"), ("key", "levee.key"), ("ca-cert", "ca.crt"):
        directives += [f"--tls-{directive}-file", str(folder / name)]
    value = os.urandom(1 << 20)
    with servers.from_files("redis", {}, *directives) as plain, redis.Redis(HOST, plain) as source:
        source.set("imported", value)
        source_files = [word.replace("--", "--from-") for word in FILES]
        command = ("import", "--from", f"{HOST}:{secure}", *source_files, "--once", "--replace")
        run(folder, os.environ["LEVEE_BIN"], *command, "--yes")
    with redis.Redis(HOST, ports[3], **options(folder)) as router:
        assert router.get("imported") == value
