"""A real MariaDB with a binlog, on a free loopback port and in a temporary folder."""

import getpass
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pymysql

from harness.ports import free_ports
from harness.wire import HOST

PATIENCE_SECONDS = 60
# Small, and with a time zone that is not UTC, so that nothing can rest on that.
OPTIONS = (
    "--skip-name-resolve",
    "--innodb-log-file-size=16M",
    "--innodb-buffer-pool-size=64M",
    "--character-set-server=utf8mb4",
    "--default-time-zone=+05:30",
)
BINLOG = ("--log-bin=binlog", "--binlog-format=ROW", "--server-id=1")


class Session:
    """A connection of root's, which commits each statement."""

    def __init__(self, port: int, database: str | None = None) -> None:
        self._connection = pymysql.connect(
            host=HOST, port=port, user="root", database=database, autocommit=True, ssl_disabled=True
        )

    def __call__(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with self._connection.cursor() as cursor:
            cursor.execute(sql, values or None)
            return list(cursor.fetchall())

    def script(self, statements: str) -> None:
        for sql in filter(str.strip, statements.split(";")):
            self(sql)

    def close(self) -> None:
        self._connection.close()


class MariaDB:
    def __init__(self, folder: Path) -> None:
        unpacked = Path(os.environ["DEBIAN_PREFIX"])
        path = f"{unpacked}/mariadb-server-core/usr/sbin:{os.environ['PATH']}"
        if not (program := shutil.which("mariadbd", path=path)):
            raise RuntimeError("MariaDB is unpacked with apt; without that, put a mariadbd on PATH")
        self._base = Path(program).resolve().parent.parent
        libraries = ":".join(map(str, unpacked.glob("lib*/usr/lib/*-linux-*")))
        self._environment = {**os.environ, "LD_LIBRARY_PATH": libraries}
        self._command = [
            *(program, "--no-defaults", f"--basedir={self._base}", f"--user={getpass.getuser()}"),
            *(f"--datadir={folder}/data", f"--tmpdir={folder}", f"--socket={folder}/socket"),
            *OPTIONS,
        ]
        self.folder = folder
        (self.port,) = free_ports(1)
        self._process: subprocess.Popen[bytes] | None = None

    def install(self) -> None:
        (self.folder / "data/mysql").mkdir(parents=True)
        scripts = [
            next(self._base.glob(f"share/m*/m*_system_{name}.sql")).read_text()
            for name in ("tables", "tables_data")
        ]
        sql = "\n".join(["USE mysql;", "SET @auth_root_socket = NULL;", *scripts])
        done = subprocess.run(
            [*self._command, "--bootstrap"],
            input=sql,
            env=self._environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise RuntimeError(f"MariaDB could not make its tables:\n{done.stderr}")

    def start(self, options: Sequence[str] = BINLOG) -> None:
        command = [*self._command, f"--bind-address={HOST}", f"--port={self.port}", *options]
        log_path, deadline = self.folder / "output.log", time.monotonic() + PATIENCE_SECONDS
        with log_path.open("wb") as log:
            self._process = subprocess.Popen(command, env=self._environment, stdout=log, stderr=log)
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return Session(self.port).close()
            except pymysql.OperationalError:
                time.sleep(0.02)
        raise RuntimeError(f"MariaDB did not become ready:\n{log_path.read_text()[-4000:]}")

    def stop(self, *, cleanly: bool = False) -> None:
        if self._process:
            self._process.terminate() if cleanly else self._process.kill()
            self._process.wait(PATIENCE_SECONDS)


@contextmanager
def mariadb(options: Sequence[str] = BINLOG) -> Iterator[MariaDB]:
    with tempfile.TemporaryDirectory(prefix="levee-mariadb-") as folder:
        server = MariaDB(Path(folder))
        try:
            server.install()
            server.start(options)
            yield server
        finally:
            server.stop()
