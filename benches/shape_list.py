"""What the suite `shapes` measures. Neighbouring rows with the same data share their servers."""

from collections.abc import Iterator
from dataclasses import dataclass

from .load import GET, SET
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


def each(
    what: str, data: Data, reads: str, writes: str = "", connections: int = 50
) -> Iterator[Shape]:
    """A row for each line, which is named after its first command."""
    for lines, is_write in (reads, False), (writes, True):
        for command in filter(None, map(str.strip, lines.splitlines())):
            name = f"{command.split()[0]} {what}"
            yield Shape(name, data, command, is_write, connections=connections)


def numbered(placeholder: str, count: int, after: str = "") -> str:
    return " ".join(f"{{{placeholder}{n if n > 1 else ''}}}{after}" for n in range(1, count + 1))


def values() -> Iterator[Shape]:
    for size, label in (10, "10 B"), (300, "300 B"), (4000, "4 KB"), (100_000, "100 KB"):
        data = Data(SET, min(MILLION, 200 * MILLION // size), 1, value_size=size)
        connections = 50 if size < 10_000 else 8
        yield from each(label, data, GET, SET, connections)
        for name, command in ("GET", GET), ("SET", SET):
            yield Shape(
                f"{name} {label}, TLS", data, command, connections=connections, over_tls=True
            )
    yield from each("1 MB", Data(SET, 200, 1, value_size=MILLION), GET, SET, 2)
    yield from each("20M keys", Data(SET, 20 * MILLION, 1), GET, SET)


def ways_in() -> Iterator[Shape]:
    data = Data(SET, MILLION, 1, numbers=1000)
    for connections in 1, 5000:
        for pipeline in 1, PIPELINE:
            for name, command in ("GET", GET), ("SET", SET):
                label = f"{name}, {connections} connected, pipeline {pipeline}"
                yield Shape(label, data, command, command == SET, pipeline, connections)
    yield Shape("GET, TLS, pipeline 1", data, GET, pipeline=1, over_tls=True)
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
    yield from each("strings", data, reads, writes)


def collections(elements: int, keys: int, label: str) -> Iterator[Shape]:
    def family(fill: str, reads: str, whole: str, writes: str) -> Iterator[Shape]:
        reads += whole if elements < MILLION else ""
        return each(label, Data(fill, keys, elements), reads, writes)

    yield from family(
        "HSET {key} {member} {value}",
        "HGET {key} {member}\nHRANDFIELD {key} 3\nHSCAN {key} 0\n",
        "HGETALL {key}",
        "HSET {key} {member} {value}\nHEXPIRE {key} 100000 FIELDS 1 {member}",
    )
    yield from family(
        "RPUSH {key} {member}",
        "LINDEX {key} {number}\nLRANGE {key} 0 99\n",
        "LPOS {key} {member}\nSORT_RO {key} ALPHA LIMIT 0 10",
        "LSET {key} {number} {member}\nLMOVE {key} {key} LEFT RIGHT",
    )
    yield from family(
        "SADD {key} {member}",
        "SISMEMBER {key} {member}\nSRANDMEMBER {key}\n",
        "SMEMBERS {key}\nSINTER {key} {key2}\nSUNION {key} {key2}\nSDIFF {key} {key2}",
        "SREM {key} {member} ; SADD {key} {member}",
    )
    yield from family(
        "ZADD {key} {number} {member}",
        "ZSCORE {key} {member}\nZRANK {key} {member}\nZRANGE {key} 0 99 WITHSCORES\n"
        "ZRANGEBYSCORE {key} {number} +inf LIMIT 0 10\nZCOUNT {key} {number} +inf\n",
        "ZUNION 2 {key} {key2}\nZINTER 2 {key} {key2}",
        "ZADD {key} {number} {member}\nZINCRBY {key} 0.5 {member}",
    )
    yield from family(
        "XADD {key} * field {value}",
        "XREVRANGE {key} + - COUNT 10\n",
        "XRANGE {key} - +",
        f"XADD {{key}} MAXLEN {elements} * field {{value}}",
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


SHAPES = [
    *values(),
    *ways_in(),
    *collections(5, 200_000, "of 5"),
    *collections(300, 3000, "of 300"),
    *collections(5 * MILLION, 1, "of 5M"),
    *others(),
]
