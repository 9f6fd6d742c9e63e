"""Inline and malformed requests: every byte of the answer, up to the close, must be Redis's."""

from collections.abc import Iterator
from random import Random

import pytest

from conftest import Servers
from harness import servers
from harness.checks import as_utf8
from harness.grammar import Via
from harness.wire import Connection, command, encode

ACCEPTED = {
    "inline": b"PING\r\n",
    "bare newline": b"ECHO a\n",
    "blank lines": b"\r\n\n  \r\nPING\r\n",
    "tabs and spaces": b" \tECHO \t a \r\n",
    "escapes": b'ECHO "a\\x41\\n\\t\\b\\a\\"\\\\\\q\\xZZ"\r\n',
    "single quotes": b"ECHO 'a\\'b\\n \"'\r\n",
    "empty word": b'ECHO ""\r\n',
    "quote inside a word": b'ECHO a"b c"\r\n',
    "inline with wrong arity": b"ECHO\r\n",
    "inline unknown command": b"$4\r\n+OK\r\n",
    "long inline": b"ECHO " + b"x" * 30_000 + b"\r\n",
    "empty array": b"*0\r\n",
    "null array": b"*-1\r\n",
    "empty name": b"*1\r\n$0\r\n\r\n",
    "both forms": b"PING\r\n*2\r\n$4\r\nECHO\r\n$2\r\n\r\n\r\nPING\r\n",
}
MALFORMED = {
    "count is a word": b"*x\r\n",
    "count is empty": b"*\r\n",
    "count has a plus": b"*+1\r\n",
    "count has a leading zero": b"*01\r\n",
    "count is too big": b"*2147483648\r\n",
    "count overflows": b"*99999999999999999999\r\n",
    "count never ends": b"*" + b"1" * 70_000,
    "integer element": b"*1\r\n:1\r\n",
    "nested array": b"*1\r\n*1\r\n",
    "element is a blank line": b"*1\r\n\r\n",
    "length is a word": b"*1\r\n$x\r\n",
    "length is negative": b"*1\r\n$-1\r\n",
    "length is too big": b"*1\r\n$536870913\r\n",
    "open double quote": b'ECHO "a\r\n',
    "open single quote": b"ECHO 'a\r\n",
    "text after a quote": b'ECHO "a"b\r\n',
    "inline never ends": b"x" * 70_000,
}

# Redis skips the end of a line or argument unread. Levee, like Valkey, insists on CRLF.
BAD_TERMINATOR = b"-ERR Protocol error: invalid CRLF in request\r\n"

pytestmark = pytest.mark.parametrize("via", [Via.NODE, Via.ROUTER], ids=["node", "router"])


def answer(port: int, data: bytes, *, hang_up: bool = False) -> bytes:
    with Connection(port) as connection:
        connection.send(data)
        if hang_up:
            connection.finish_sending()
        return connection.receive_until_closed()


@pytest.mark.parametrize("case", ACCEPTED)
def test_accepted(compared: Servers, via: Via, case: str) -> None:
    expected, actual = (answer(port, ACCEPTED[case] + b"QUIT\r\n") for port in compared.ports(via))

    assert expected.endswith(b"+OK\r\n")
    assert actual == expected


@pytest.mark.parametrize("case", MALFORMED)
def test_malformed_closes_that_connection_alone(compared: Servers, via: Via, case: str) -> None:
    oracle_port, subject_port = compared.ports(via)
    data = b"ECHO before\r\n" + MALFORMED[case]

    with Connection(subject_port) as bystander:
        expected = answer(oracle_port, data)
        assert expected.startswith(b"$6\r\nbefore\r\n-ERR Protocol error")
        assert answer(subject_port, data) == expected
        assert bystander.call("PING").text == b"PONG"


@pytest.fixture(scope="module")
def valkey_port() -> Iterator[int]:
    with servers.valkey() as port:
        yield port


def test_damaged_requests(
    compared: Servers, via: Via, valkey_port: int, pytestconfig: pytest.Config
) -> None:
    random = Random(pytestconfig.getoption("seed"))
    intact = [encode(command("ECHO", "abcde")), b'ECHO "a\\x41 b"\r\n', b"PING 'a\\'b'\r\n"]

    for _ in range(pytestconfig.getoption("steps") // 10):
        data = bytearray(b"".join(random.choices(intact, k=2)))
        for _ in range(random.randint(1, 3)):
            at = random.randrange(len(data))
            noise = random.choices(b"*$\r\n\"'\\ \t-019x\xff", k=random.randint(0, 2))
            data[at : at + random.randint(0, 2)] = noise

        expected, actual = (answer(port, data, hang_up=True) for port in compared.ports(via))
        if actual.endswith(BAD_TERMINATOR):
            assert answer(valkey_port, data, hang_up=True).endswith(BAD_TERMINATOR), bytes(data)
            before = actual.removesuffix(BAD_TERMINATOR)
            assert as_utf8(expected).startswith(as_utf8(before)), bytes(data)
        else:
            assert as_utf8(actual) == as_utf8(expected), bytes(data)
