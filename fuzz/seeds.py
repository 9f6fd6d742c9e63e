"""Writes each target's first inputs, and a dictionary of words, from the tests' own data.

Usage: seeds.py FOLDER. A target that has no seeds here starts from nothing.
"""

import hashlib
import json
import re
import shlex
import struct
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTS = ROOT / "node/engine/tests"
PATTERN_OPENINGS = [
    *("CACHE." + verb for verb in ["GET", "SET", "ABSENT", "RELEASE"]),
    *("LOCK." + verb for verb in ["ACQUIRE", "EXTEND", "RELEASE", "INFO"]),
    "CL.THROTTLE",
]


def conversations() -> Iterator[list[str]]:
    """The requests and clock steps of each transcript."""
    for path in sorted(TESTS.glob("transcripts/*.txt")):
        for conversation in re.split(r"^# .*$", path.read_text(), flags=re.MULTILINE):
            lines = conversation.replace("~ advance", "~").splitlines()
            if steps := [line for line in lines if re.match(r"\w?> |~ \d", line)]:
                yield steps


def requests(steps: list[str]) -> list[list[bytes]]:
    found = []
    for step in steps:
        try:
            words = shlex.split(step.partition("> ")[2])
        except ValueError:
            continue
        if words:
            found.append([word.encode() for word in words])
    return found


def encode(batch: Iterable[list[bytes]]) -> bytes:
    return b"".join(
        b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(it), it) for it in words)
        for words in batch
    )


def values() -> Iterator[tuple[int, bytes]]:
    """The RDB version and contents of a value in each encoding."""
    for line in (TESTS / "snapshots/encodings.txt").read_text().splitlines():
        if match := re.match(r"(\d+): (.*) => ", line):
            words = match[2].split()
            pieces = (it[1:].encode() if it[0] == "'" else bytes.fromhex(it) for it in words)
            yield int(match[1]), b"".join(pieces)


def snapshot(value: bytes) -> bytes:
    """What follows the header of a file with one key, and no checksum."""
    return b"\xfe\x00" + value[:1] + b"\x01k" + value[1:] + b"\xff" + bytes(8)


def pattern_lines(batch: list[list[bytes]]) -> Iterator[bytes]:
    for words in batch:
        if (name := words[0].decode()) in PATTERN_OPENINGS:
            rest = re.sub(rb"token\d", b"T", b" ".join(words[2:]))
            yield bytes([PATTERN_OPENINGS.index(name)]) + rest


def directives() -> list[str]:
    source = "".join(path.read_text() for path in ROOT.glob("node/engine/src/config/**/*.rs"))
    return sorted(set(re.findall(r'(?:AtStart |Live |&\[)"([a-z-]+)"', source)))


def lua_case(parser: int, pattern: bytes, text: bytes) -> bytes:
    """`arbitrary` takes the length of all but the last slice from the end."""
    return bytes([parser]) + pattern + text + bytes([len(pattern)])


def seeds() -> dict[str, list[bytes]]:
    talks = list(conversations())
    batches = [requests(steps) for steps in talks]
    encoded = [encode(batch) for batch in batches]
    part = {"name": "s", "file": "s.rdb", "bytes": 1, "checksum": "00", "keys": 1}
    manifest = {"format": 1, "levee_version": "0", "cluster_id": "a", "started_at": 1}
    return {
        "commands": ["\n".join(steps).encode() for steps in talks],
        "copy_links": [b"C" + bytes(8), b"I" + bytes(16), b"EREDIS0012", b"M\x01\x01\0\0\0"],
        "data_files": [
            b"\x00file a.rdb seq 2 type b\nfile b.aof seq 2 type i startoffset 20\n",
            *(b"\x01#TS:1\r\n" + it for it in encoded[::8]),
            *(b"\x01REDIS0011" + snapshot(it) + encoded[0] for _, it in values()),
            *(b"\x02R" + b"|R".join(encode([it]) for it in batch) for batch in batches[::8]),
        ],
        "filters": [
            struct.pack("<BB7Q", kind, 0, 1, 0, 0, 64, 2, 20 * kind, 2) + bytes(range(60))
            for kind in (0, 1)
        ],
        "glob": [b"h?l[a-z]*\\*hello world*\x0b", b"*[^a]b*aabab\x07"],
        "lua_parsers": [
            lua_case(0, b"", b'{"a":[1,-2.5e3,true,null,"\\u00e9\\ud83d\\ude00"],"b":{}}'),
            lua_case(1, b"", b"\x82\xa1a\x93\x01\xcb@\t!\xfbTD-\x18\xc3\xa1b\xd1\xff\x00"),
            lua_case(2, b">!4Bc0Id s", b"\x02ab\0\0\0\x07" + bytes(9) + b"text\0"),
            lua_case(3, b"^(%a+)%s-(%b())%f[%d]()%1?$", b"call (a (b))7call"),
        ],
        "merged_info": [
            b"# Memory\r\nused_memory:9\r\nused_memory_human:9B\r\nused_memory_peak:9\r\n\0" * 2,
            b"# Keyspace\r\ndb0:keys=5,expires=1,avg_ttl=100\r\n\0" * 2,
            b"# Persistence\r\naof_current_size:1.50\r\naof_last_write_status:err\r\n\0" * 2,
        ],
        "merged_replies": [
            bytes([merge, 1]) + parts
            for merge in range(10)
            for parts in [
                b":1\r\n:2\r\n",
                b"*2\r\n$1\r\na\r\n:2\r\n*2\r\n_\r\n:5\r\n\0\1\1\0",
                b"+OK\r\n-TRYAGAIN later\r\n",
            ]
        ],
        "moved_keys": [b"\x02\0\0\xff\x3f", *(b"\x00" + snapshot(it) for _, it in values())],
        "patterns": [b"\n".join(pattern_lines(batch)) for batch in batches],
        "pubsub_links": [b"1+c a|1+p b*|1r 00000001|4a|4bc|0m a news|0r 00000001|1-p b*|2*1\r\n"],
        "raft_commands": [
            b"\x01\xf6\x02n6\x01h\x01\x02\x00\x00\x00\x01\x00",
            b"\x03\x01\xf1\x00\x04\x02\x02\xf1\xf2",
            *(bytes([2, 1, kind, 0xF5, 1, 1, 1]) for kind in range(8)),
            *(bytes([5, 1, 1, kind, 0xF3, 1, 1, 1]) for kind in range(8)),
        ],
        "rdb": [
            bytes([version == 80]) + contents
            for version, value in values()
            for contents in [value, snapshot(value)]
        ],
        "redis_conf": [
            f"# a comment\r\n{name} {value}\n".encode()
            for name in directives()
            for value in ["yes", "10mb", '"60 1"', "pubsub 1gb 1k 60"]
        ],
        "info": [
            b"used_memory:1\r\nmaster_link_status:up\r\nerrorstat_ERR:count=1\r\ndb0:keys=2\r\n",
            b"master_repl_offset:9\r\nslave0:ip=a,port=1,state=online,offset=2,lag=0\r\n",
        ],
        "replies": [
            b"\x01%1\r\n+a\r\n~2\r\n,1.5\r\n#t\r\n=5\r\ntxt:a\r\n(12\r\n_\r\n-ERR no\r\n$-1\r\n",
            b"\x02>2\r\n+refused\r\n-MOVED 1 a:1\r\n",
            b"\x03>2\r\n+blocked\r\n:7\r\n",
            b"\x04>2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\nk\r\n",
            *(b"\x05" + it for it in encoded[::16]),
        ],
        "requests": [
            *(b"\x03" + it for it in encoded),
            *(b"\x01" + b"\r\n".join(map(b" ".join, batch)) for batch in batches[::4]),
        ],
        "transactions": [
            *(b"+ABORTED 7\r\n", b"+PREPARED\r\n", b"1,2,16383", b"7-ab"),
            b"INTENT 7-ab 1 2 5 3 1,3 x\nENDED 7-ab 1 r\nMARKS 3 2\nCLEARED",
            b"DECISION 8-c 2 1,3 r\nDECISION 9-c 2 4 r\nFORGOTTEN 8-c 2",
        ],
        "transfer": [
            json.dumps({**manifest, "shards": [{**part, "slots": [[0, 16383]]}]}).encode(),
            b"a 127.0.0.1:7000@17000 myself,master - 0 0 1 connected 0-100 7 [8->-b]\n",
            *encoded[::2],
        ],
    }


def dictionary() -> str:
    sources = [*ROOT.glob("common/src/command/table/*.rs"), *TESTS.glob("transcripts/*.txt")]
    text = "".join(path.read_text() for path in sources)
    words = {*re.findall(r"\b[A-Z][A-Z._]{1,24}\b", text), *directives()}
    words |= {
        str(sign * 2**bits + step) for sign in (1, -1) for bits in (31, 63) for step in (-1, 0)
    }
    words |= {"inf", "-inf", "nan", "1e308", "4294967295", "18446744073709551615"}
    return "".join(f'"{word}"\n' for word in sorted(words))


def main(folder: Path) -> None:
    for target, inputs in seeds().items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for contents in filter(None, inputs):
            (folder / target / hashlib.sha1(contents).hexdigest()).write_bytes(contents)
    (folder / "words.dict").write_text(dictionary())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
