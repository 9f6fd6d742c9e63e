"""A row has the same keys and the same value from a query, CSV, JSON Lines and the binlog."""

import csv
import io
import json

import pytest

from database.tools import Shop

# A column's type, and for each value its SQL, its canonical text, and how a file may spell it.
CASES: list[tuple[str, list[tuple[str, ...]]]] = [
    ("TINYINT", [("-128", "-128"), ("1", "1", "TRUE")]),
    ("TINYINT UNSIGNED", [("255", "255")]),
    ("SMALLINT", [("-32768", "-32768")]),
    ("MEDIUMINT", [("-8388608", "-8388608"), ("-1", "-1"), ("8388607", "8388607")]),
    ("MEDIUMINT UNSIGNED", [("16777215", "16777215")]),
    ("INT(8) ZEROFILL", [("42", "42", "00000042"), ("4294967295", "4294967295")]),
    ("BIGINT", [(str(-(2**63)),) * 2, ("7", "7", " +7.0 ")]),
    ("BIGINT UNSIGNED", [(str(2**64 - 1),) * 2]),
    ("BIT(10)", [("b'1000000001'", "513")]),
    ("YEAR", [("2155", "2155"), ("0", "0", "0000")]),
    ("DECIMAL(10,2)", [("1.5", "1.50", "1.5"), ("-0.05", "-0.05", "-.050"), ("0", "0.00", "0")]),
    ("DECIMAL(9,0)", [("-999999999", "-999999999")]),
    ("DECIMAL(4,4)", [("0.001", "0.0010")]),
    ("DECIMAL(40,19)", [("-100000000000000000001.0000000010000000001",) * 2]),
    ("DATE", [("'2024-02-29'", "2024-02-29", "2024/2/29"), ("'0000-00-00'", "0000-00-00")]),
    ("DATETIME", [("'9999-12-31 23:59:59'", "9999-12-31 23:59:59", "9999-12-31T23:59:59.000")]),
    ("DATETIME(1)", [("'2024-01-02 03:04:05.6'", "2024-01-02 03:04:05.6")]),
    ("DATETIME(6)", [("'2024-01-02 03:04:05.00001'", "2024-01-02 03:04:05.000010")]),
    (
        "TIMESTAMP NULL",
        [("'2024-03-01 01:00:00'", "2024-02-29 19:30:00"), ("0", "0000-00-00 00:00:00")],
    ),
    (
        "TIMESTAMP(3) NULL",
        [("'2024-03-01 01:00:00.12'", "2024-02-29 19:30:00.120", "2024-03-01T01:00:00.12+05:30")],
    ),
    ("TIME", [("'-838:59:59'", "-838:59:59"), ("'1:02:03'", "01:02:03", "1:02:03")]),
    ("TIME(2)", [("'-00:00:00.01'", "-00:00:00.01"), ("'-01:00:01.5'", "-01:00:01.50")]),
    ("TIME(3)", [("'-12:00:00.001'", "-12:00:00.001")]),
    (
        "TIME(6)",
        [("'-00:00:01.000001'", "-00:00:01.000001"), ("'100:00:00.5'", "100:00:00.500000")],
    ),
    ("CHAR(5)", [("' a  '", " a", " a  "), ("''", "")]),
    ("CHAR(100)", [("'long é'", "long é")]),
    ("VARCHAR(10)", [("'a  '", "a  "), ("'🫖,\"\\n\\\\'", '🫖,"\n\\'), ("'NULL'", "NULL")]),
    ("VARCHAR(300) CHARSET latin1", [("'é€ÿ'", "é€ÿ")]),
    ("CHAR(3) CHARSET utf8mb3", [("'ж'", "ж")]),
    ("TEXT", [("'text'", "text")]),
    ("BINARY(4)", [("x'00ab'", "00ab0000", "0x00AB")]),
    ("VARBINARY(4)", [("x'ff2000'", "ff2000"), ("''", "")]),
    ("ENUM('a,b', 'It''s', 'é\\\\')", [("'a,b'", "a,b"), ("2", "It's", "it's"), ("3", "é\\")]),
    ("SET('a', 'b', 'c')", [("'c,a'", "a,c", "c,a"), ("''", "")]),
    (
        "UUID",
        [
            ("'123e4567-e89b-12d3-a456-426614174000'", "123e4567-e89b-12d3-a456-426614174000"),
            ("'0190A5B1-7C2E-7000-8000-000000000000'", "0190a5b1-7c2e-7000-8000-000000000000"),
        ],
    ),
]
NAMES = [f"c{index}" for index in range(len(CASES))]
# The last has only nulls.
ROWS = [[values[row] if row < len(values) else None for _, values in CASES] for row in range(4)]
KEYS = {f"{name}:{it[1]}" for row in ROWS for name, it in zip(NAMES, row, strict=True) if it}
MAPPING = f"""
[[table]]
name = "every"
keys = {json.dumps([f"{name}:{{{name}}}" for name in NAMES])}
columns = {json.dumps(NAMES)}
ttl = 600
stream = {{ key = "stream" }}
"""
TYPES = "[table.types]\n" + "".join(
    f"{name} = {json.dumps(sql)}\n" for name, (sql, _) in zip(NAMES, CASES, strict=True)
)


def create(shop: Shop) -> None:
    columns = ", ".join(f"{name} {sql}" for name, (sql, _) in zip(NAMES, CASES, strict=True))
    # The binlog's rows must also be cut past columns that no key can have.
    others = "f FLOAT DEFAULT 1.5, p POINT DEFAULT POINT(1, 2), z TEXT COMPRESSED DEFAULT 'z'"
    others += ", y VARCHAR(255) CHARSET latin1 COMPRESSED DEFAULT 'y', v INT AS (1) VIRTUAL"
    shop.sql(f"CREATE TABLE every ({others}, {columns})")


def insert(shop: Shop) -> None:
    rows = ", ".join(f"({', '.join(it[0] if it else 'NULL' for it in row)})" for row in ROWS)
    shop.sql(f"INSERT INTO every ({', '.join(NAMES)}) VALUES {rows}")


def drain(shop: Shop) -> dict[str, str]:
    contents = {key: shop.cache.get(key) for key in shop.keys("c*")}
    shop.cache.flushall()
    return contents


def test_a_query_and_files_give_the_same_keys_and_values(shop: Shop) -> None:
    create(shop)
    insert(shop)
    shop.run("warm", MAPPING)
    queried = drain(shop)
    assert queried.keys() == KEYS
    first = json.loads(queried["c0:-128"], parse_int=str, parse_float=str)
    assert list(first.values()) == [value[1] for value in ROWS[0]]

    spelt = [[it[-1] if it else None for it in row] for row in ROWS]
    text = io.StringIO()
    csv.writer(text).writerows(
        [NAMES, *(["\\N" if it is None else it for it in row] for row in spelt)]
    )
    lines = "".join(json.dumps(dict(zip(NAMES, row, strict=True))) + "\n" for row in spelt)
    for file in (shop.write("rows.csv", text.getvalue()), shop.write("rows.jsonl", lines)):
        shop.run("warm", MAPPING, "--file", file)
        assert drain(shop) == queried
        shop.run("warm", MAPPING + TYPES, "--file", file, url="")
        assert drain(shop) == queried
    shop.run("warm", MAPPING, "--query", "SELECT * FROM every ORDER BY c0")
    assert drain(shop) == queried


@pytest.mark.parametrize(
    "settings", ["log_bin_compress = 0", "log_bin_compress = 1, GLOBAL binlog_row_metadata = FULL"]
)
def test_the_binlog_gives_them_too(shop: Shop, settings: str) -> None:
    create(shop)
    sync = shop.sync(MAPPING).catch_up()
    shop.running.callback(
        shop.sql, "SET GLOBAL log_bin_compress = 0, GLOBAL binlog_row_metadata = NO_LOG"
    )
    shop.sql(f"SET GLOBAL log_bin_compress_min_len = 10, GLOBAL {settings}")
    shop.fill(*KEYS, "c0:5")
    insert(shop)
    sync.catch_up()
    assert shop.keys("c*") == {"c0:5"}

    shop.run("warm", MAPPING)
    values = set(shop.cache.mget(KEYS))
    shop.sql("DELETE FROM every WHERE c0 IS NOT NULL OR c3 IS NOT NULL")
    sync.catch_up()
    assert shop.keys("c*") == {"c0:5"}
    entries = [entry for _, entry in shop.cache.xrange("stream")]
    assert {entry["old"] for entry in entries if entry["op"] == "delete"} == values
    assert sync.metrics()["sweeps_total"] == 1


@pytest.mark.parametrize(
    ("sql", "remedy"),
    [
        ("DOUBLE", "make it a DECIMAL"),
        ("VARCHAR(9) CHARSET gbk", "convert it to utf8mb4"),
        ("INET6", "stored generated column"),
        ("INT AS (1) VIRTUAL", "make it STORED"),
        ("TEXT COMPRESSED", "plain column"),
        ("ENUM('🫖')", "may stand for another character"),
    ],
)
def test_a_column_that_cannot_be_a_key_is_refused(shop: Shop, sql: str, remedy: str) -> None:
    shop.sql(f"CREATE TABLE odd (n INT, id {sql})")
    for verb in ("warm", "sync"):
        output = shop.run(verb, '[[table]]\nname = "odd"\nkeys = ["odd:{id}"]\nttl = 9', status=1)
        assert "line 3: the column 'id' cannot be part of 'odd:{id}'" in output
        assert remedy in output
