"""`levee warm`, from queries and from files as people save them."""

import json
import time

import pytest
import redis

from database.tools import ITEMS, Shop
from harness import servers
from harness.deployment import wait_until
from harness.wire import HOST

POTS = """
[[table]]
name = "pots"
keys = ["pot:{id}"]
columns = ["id", "name", "price"]
types = { id = "int", price = "decimal(8,2)" }
ttl = 600
"""
CSV = 'id,name,price\n1,"Théière, ""big""",12.5\n2,,\n'
JSON_LINES = '{"id":1,"name":"Théière, \\"big\\"","price":12.5}\n{"name":"","id":"2"}\n'
STORED = {
    "pot:1": '{"id":1,"name":"Théière, \\"big\\"","price":12.50}',
    "pot:2": '{"id":2,"name":"","price":null}',
}


def contents(shop: Shop) -> dict[str, str]:
    return {key: shop.cache.get(key) for key in shop.keys("pot:*")}


def test_a_table_is_loaded_with_spread_lifetimes_at_a_rate(shop: Shop) -> None:
    shop.add_items(300)
    shop.sql("UPDATE items SET version = id")
    shop.cache.set("item:1", "newer")
    mapping = ITEMS + 'value = "hash"\njitter = 50\nfilter = { key = "ids", item = "{id}" }'
    began = time.monotonic()
    assert "300 rows, 299 keys stored, 1 already cached" in shop.run(
        "warm", mapping, "--rate", 1000
    )
    assert time.monotonic() - began > 0.29

    assert shop.cache.get("item:1") == "newer"
    assert shop.cache.hgetall("item:7") == {"id": "7", "version": "7"}
    lifetimes = sorted(shop.cache.ttl(f"item:{key}") for key in range(2, 301))
    assert 240 <= lifetimes[0] < 350
    assert 500 < lifetimes[-1] <= 600
    assert all(shop.cache.execute_command("BF.MEXISTS", "ids", *range(1, 301)))
    assert shop.keys("*ids*") == {"ids"}

    some = ("--query", "SELECT id FROM items WHERE id = 5")
    assert "left as it was" in shop.run("warm", mapping, *some)
    assert shop.cache.execute_command("BF.CARD", "ids") == 300
    shop.run("warm", mapping, *some, "--all-rows")
    assert shop.cache.execute_command("BF.CARD", "ids") == 1


def test_a_row_that_changes_after_the_snapshot_is_not_put_back(shop: Shop) -> None:
    shop.add_items(3)
    mapping = ITEMS + 'filter = { key = "ids", item = "{id}" }'
    sync, lock = shop.sync(mapping).catch_up(), f"'{shop.name}'"
    shop.sql(f"SELECT GET_LOCK({lock}, 0)")
    query = f"SELECT * FROM items WHERE GET_LOCK({lock}, 60 + id)"
    warm, log = shop.start(shop.command("warm", mapping, "--query", query, "--all-rows"))
    waiting = "SELECT 1 FROM information_schema.PROCESSLIST WHERE STATE = 'User lock'"
    wait_until("the query to have its snapshot", lambda: shop.sql(waiting))
    shop.sql.script("UPDATE items SET version = 1 WHERE id = 2; INSERT INTO items VALUES (4, 0)")
    sync.catch_up()
    shop.sql(f"SELECT RELEASE_LOCK({lock})")

    assert warm.wait(60) == 0, log.read_text()
    assert "3 rows, 2 keys stored" in log.read_text()
    assert shop.keys() == {"item:1", "item:3"}
    assert shop.cache.execute_command("BF.MEXISTS", "ids", 1, 2, 3, 4, 5) == [1, 1, 1, 1, 0]


def test_a_new_attempt_has_the_columns_of_its_time(shop: Shop) -> None:
    shop.add_items(1000)
    shop.start(shop.command("warm", ITEMS, "--rate", 20))
    wait_until("the first attempt", lambda: shop.cache.exists("item:1"))
    shop.sql("ALTER TABLE items ADD size INT DEFAULT 5")
    shop.cache.flushall()
    wait_until("the second attempt", lambda: shop.cache.exists("item:1"))
    assert json.loads(shop.cache.get("item:1")) == {"id": 1, "version": 0, "size": 5}


def test_a_file_never_takes_newer_rows_out_of_the_filter(shop: Shop) -> None:
    def load(number: int, url: str | None) -> list[int]:
        file = shop.write("a.csv", f"id,version\n{number},0\n")
        shop.run("warm", mapping, "--file", file, "--all-rows", url=url)
        assert shop.keys("*ids*") == {"ids"}
        return shop.cache.execute_command("BF.MEXISTS", "ids", 1, 2, 7, 8)

    shop.add_items(2)
    mapping = ITEMS + 'filter = { key = "ids", item = "{id}" }'
    assert load(7, url="") == [0, 0, 1, 0]
    assert load(1, url=None) == [1, 1, 0, 0]
    assert load(8, url="") == [1, 1, 0, 1]


def test_each_row_has_its_own_line_ending(shop: Shop) -> None:
    endings = ["\n", "\r\n", "\r\r\n"]
    cases = [(name, end) for name in ("a", '"a"', '"a\r"', '"\r\n"', "") for end in endings] * 500
    rows = "".join(f"{key},1,{name}{end}" for key, (name, end) in enumerate(cases))
    for end in endings:
        shop.cache.flushall()
        shop.run("warm", POTS, "--file", shop.write("a.csv", f"id,price,name{end}{rows}"), url="")
        stored = shop.cache.mget(f"pot:{key}" for key in range(len(cases)))
        assert [json.loads(it)["name"] for it in stored] == [name.strip('"') for name, _ in cases]


@pytest.mark.parametrize(("change", "status", "left"), [("DEL pot:2", 0, 1), ("FLUSHALL", 1, 0)])
def test_a_file_yields_to_what_happens_meanwhile(
    shop: Shop, change: str, status: int, left: int
) -> None:
    def begun() -> int:
        return shop.cache.info("commandstats").get("cmdstat_warm.begin", {"calls": 0})["calls"]

    before = begun()
    warm, log = shop.start(shop.command("warm", POTS, "--file", "-", "--format", "csv", url=""))
    wait_until("the warm-up", lambda: begun() > before)
    shop.cache.execute_command(change)
    warm.communicate(CSV.encode(), 60)
    assert warm.returncode == status
    assert list(contents(shop)) == ["pot:1"] * left
    assert ("export again" in log.read_text()) == bool(status)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", CSV, ()),
        ("a.CSV", "\ufeff" + CSV.replace("\n", "\r\n").rstrip(), ()),
        ("a.csv", CSV.encode("utf-16"), ()),
        ("a.csv", CSV.encode("cp1252"), ("--encoding", "windows-1252")),
        ("a.csv", 'sep=;\nID; Name ;PRICE\n1;"Théière, ""big""";12.50\n2;;NULL\n', ()),
        ("a.tsv", 'price\tid\tname\n12.5\t1\tThéière, "big"\n\\N\t2\t\n', ()),
        ("a.csv", "Pots by id,,\n\n" + CSV.replace("\n", ",,\n,,,,\n\n"), ()),
        ("a.jsonl", JSON_LINES, ()),
        (
            "a.txt",
            ("\n" + JSON_LINES.replace("\n", "\r\n\r\n")).encode("utf-16"),
            ("--format", "jsonl"),
        ),
        ("a.ndjson", "\ufeff" + JSON_LINES.replace('"id"', '"more":[{}], "ID"'), ()),
    ],
    ids=range(10),
)
def test_a_file_is_read_however_it_was_saved(shop: Shop, name, content, words) -> None:
    shop.run("warm", POTS, "--file", shop.write(name, content), *words, url="")
    assert contents(shop) == STORED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            'id,name,price\r\n\r\n1,"a\r\nb",1\r\n2,b,"1,5"\r\n',
            "line 5: column 'price' has \"1,5\"",
        ),
        ("a.csv", 'id,name,price\n1,a,1\nx,"b\nc",1', "line 3: column 'id'"),
        ("a.csv", "id,name,price\n1.23E+15,a,1\n", "line 2: column 'id'"),
        ("a.csv", "id,name,price\n1,a,1,5\n", "line 2: it has 4 fields, and the header 3"),
        ("a.csv", "id,name,price\n1,a\n", "line 2: it has 2 fields"),
        ("a.csv", 'id,price,name\n1,1,"a\n2,2,b\n', "line 2: a quote is never closed"),
        ("a.csv", CSV.encode("cp1252"), "line 2: it is not UTF-8"),
        ("a.csv", "id,name\n1,a\n", "has no column 'price'"),
        ("a.csv", "id,name,price,ID\n1,a,1,2\n", "line 1: the header has 'id' twice"),
        ("a.csv", "1,a,1\n", "has no header"),
        ("a.csv", "id, name, price\n1, a, 1\n", "line 1: a space follows each separator"),
        ("a.csv", CSV.replace("\n", "\r"), "with CR alone"),
        ("a.csv", b"PK\3\4\0\0", "Export a workbook as CSV"),
        ("a.csv", "\n", "is empty"),
        ("a.jsonl", '{"id":1}\n\n{"id":2,}\n', "line 3: trailing comma"),
        ("a.jsonl", '{"id":1}\n{"name":"a"}\n', "line 2: it lacks the key's column 'id'"),
        ("a.jsonl", '{\n"id":1}\n', "line 1: the object does not end on its line"),
        ("a.json", '[{"id":1}]', "is a JSON array"),
        ("a.xlsx", "", "give --format"),
    ],
    ids=range(19),
)
def test_a_bad_file_is_named_with_its_cause(shop: Shop, name, content, message) -> None:
    assert message in shop.run("warm", POTS, "--file", shop.write(name, content), url="", status=1)


def test_bad_rows_can_be_skipped_but_make_no_filter(shop: Shop) -> None:
    words = ("--file", shop.write("a.csv", CSV.replace("\n2", "\nx,a,1\n2")), "--skip-bad-rows")
    output = shop.run("warm", POTS, *words, url="")
    assert "line 3: column 'id'" in output
    assert "2 rows, 1 bad rows skipped" in output
    assert contents(shop) == STORED

    mapping = POTS + 'filter = { key = "ids", item = "{id}" }'
    assert "would deny" in shop.run("warm", mapping, *words, "--all-rows", url="", status=1)
    assert shop.keys("*ids*") == set()


def test_a_member_and_a_router_serve_any_database(shop: Shop) -> None:
    shop.add_items(500)
    with servers.levee_cluster(shards=3) as cluster:
        for port, number in [
            (cluster.router_port, 0),
            (cluster.router_port, 1),
            (cluster.node_ports[0], 2),
        ]:
            words = ("--seed", f"{HOST}:{port}", "--db", number)
            cache = redis.Redis(HOST, cluster.router_port, db=number)
            shop.run("warm", ITEMS, *words)
            assert cache.dbsize() == 500
            assert json.loads(cache.get("item:9")) == {"id": 9, "version": 0}
            shop.sync(ITEMS, *words).catch_up().stop()
            assert cache.keys("item:*") == []
