"""What the suites of `shapes.py` measure. Neighbours with the same data share their servers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from .load import GET, SET, Load
from .workloads import MILLION, PIPELINE, Data


@dataclass(frozen=True)
class Shape:
    name: str
    data: Data
    command: str
    writes: bool = False
    pipeline: int = PIPELINE
    connections: int = 50
    over_tls: bool = False

    @property
    def spans_slots(self) -> bool:
        return any(word in self.command for word in ("{key2}", "{key}c", " spare"))

    def load(self, scaled_data: Data, *flags: str) -> Load:
        load = scaled_data.load((self.command,), self.pipeline, *flags)
        return replace(load, connections=self.connections)


def each(
    what: str, data: Data, reads: str, writes: str = "", connections: int = 50
) -> Iterator[Shape]:
    """A row for each line, which is named after its first command."""
    for lines, is_write in (reads, False), (writes, True):
        for command in filter(None, map(str.strip, lines.splitlines())):
            name = f"{command.split()[0]} {what}"
            command = command.replace("{elements}", str(data.elements))
            yield Shape(name, data, command, is_write, connections=connections)


def numbered(placeholder: str, count: int, after: str = "") -> str:
    return " ".join(f"{{{placeholder}{n if n > 1 else ''}}}{after}" for n in range(1, count + 1))


def values() -> Iterator[Shape]:
    for size, label in (10, "10 B"), (300, "300 B"), (4000, "4 KB"), (100_000, "100 KB"):
        data = Data(SET, min(MILLION, 200 * MILLION // size), 1, value_size=size)
        clients = 50 if size < 10_000 else 8
        yield from each(label, data, GET, SET, clients)
        for name, command in ("GET", GET), ("SET", SET):
            yield Shape(f"{name} {label}, TLS", data, command, connections=clients, over_tls=True)
    yield from each("1 MB", Data(SET, 200, 1, value_size=MILLION), GET, SET, 2)
    yield from each("20M keys", Data(SET, 20 * MILLION, 1), GET, SET)


STRINGS = Data(SET, MILLION, 1, numbers=1000)


def connections() -> Iterator[Shape]:
    for count in 1, 5000:
        for pipeline in 1, PIPELINE:
            for name, command in ("GET", GET), ("SET", SET):
                label = f"{name}, {count} connected, pipeline {pipeline}"
                yield Shape(label, STRINGS, command, command == SET, pipeline, count)
    yield Shape("GET, TLS, pipeline 1", STRINGS, GET, pipeline=1, over_tls=True)


def strings() -> Iterator[Shape]:
    reads = f"""
        EXISTS {{key}}
        TTL {{key}}
        GETRANGE {{key}} 4 20
        MGET {numbered("key", 8)}
        DUMP {{key}}
        RANDOMKEY
        SCAN 0 COUNT 100
        EVAL_RO "return redis.call('GET', KEYS[1])" 1 {{key}}
    """
    writes = f"""
        MSET {numbered("key", 8, " {value}")}
        SETRANGE {{key}} 4 patch
        INCR n{{key}}
        INCRBYFLOAT f{{key}} 0.25
        MULTI ; {SET} ; GET {{key2}} ; EXEC
        EVAL "return redis.call('SET', KEYS[1], ARGV[1])" 1 {{key}} {{value}}
        DEL {{key}} ; {SET}
        RENAME {{key}} spare ; RENAME spare {{key}}
        COPY {{key}} {{key}}c REPLACE
        EXPIRE {{key}} 100000
        SETEX {{key}} 100000 {{value}}
    """
    yield from each("strings", STRINGS, reads, writes)


def collections(fill: str, reads: str, whole: str, writes: str) -> Iterator[Shape]:
    """The reads of a `whole` value are left out for the biggest."""
    yield from each("of 5", Data(fill, 200_000, 5), f"{reads}\n{whole}", writes)
    yield from each("of 300", Data(fill, 3000, 300), f"{reads}\n{whole}", writes)
    yield from each("of 5M", Data(fill, 1, 5 * MILLION), reads, writes)


HASHES = collections(
    "HSET {key} {member} {value}",
    "HGET {key} {member}\nHRANDFIELD {key} 3\nHSCAN {key} 0",
    "HGETALL {key}",
    "HSET {key} {member} {value}\nHEXPIRE {key} 100000 FIELDS 1 {member}",
)
LISTS = collections(
    "RPUSH {key} {member}",
    "LINDEX {key} {number}\nLRANGE {key} 0 99",
    "LPOS {key} {member}\nSORT_RO {key} ALPHA LIMIT 0 10",
    "LSET {key} {number} {member}\nLMOVE {key} {key} LEFT RIGHT",
)
SETS = collections(
    "SADD {key} {member}",
    "SISMEMBER {key} {member}\nSRANDMEMBER {key}",
    "SMEMBERS {key}\nSINTER {key} {key2}\nSUNION {key} {key2}\nSDIFF {key} {key2}",
    "SREM {key} {member} ; SADD {key} {member}",
)
SORTED_SETS = collections(
    "ZADD {key} {number} {member}",
    "ZSCORE {key} {member}\nZRANK {key} {member}\nZRANGE {key} 0 99 WITHSCORES\n"
    "ZRANGEBYSCORE {key} {number} +inf LIMIT 0 10\nZCOUNT {key} {number} +inf",
    "ZUNION 2 {key} {key2}\nZINTER 2 {key} {key2}",
    "ZADD {key} {number} {member}\nZINCRBY {key} 0.5 {member}",
)
STREAMS = collections(
    "XADD {key} * field {value}",
    "XREVRANGE {key} + - COUNT 10",
    "XRANGE {key} - +",
    "XADD {key} MAXLEN {elements} * field {value}",
)


def others() -> Iterator[Shape]:
    places = Data("GEOADD {key} {number} {number2} {member}", 1000, 1000, numbers=80)
    reads = """
        GEODIST {key} {member} {member2}
        GEOSEARCH {key} FROMLONLAT {number} {number2} BYRADIUS 500 km ASC
    """
    yield from each("of 1000", places, reads, places.fill)
    bitmaps = Data(SET, 1000, 1, numbers=800_000, value_size=100_000)
    reads = "BITCOUNT {key}\nBITFIELD_RO {key} GET u8 {number}"
    yield from each("100 KB", bitmaps, reads, "BITOP XOR out {key} {key2}")
    counters = Data("PFADD {key} {member}", 200, 10_000)
    yield from each("of 10000", counters, "PFCOUNT {key} {key2}", "PFMERGE out {key} {key2}")


FAMILIES = {
    "Values, 10 B to 1 MB": list(values()),
    "1 and 5,000 connections": list(connections()),
    "Keys, MULTI and Lua": list(strings()),
    "Hashes": list(HASHES),
    "Lists": list(LISTS),
    "Sets": list(SETS),
    "Sorted sets": list(SORTED_SETS),
    "Streams": list(STREAMS),
    "Geo, bitmaps, HyperLogLogs": list(others()),
}
