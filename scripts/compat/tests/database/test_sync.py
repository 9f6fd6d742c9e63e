"""What `levee sync` does about each kind of change."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from database.tools import CRASH_SAFE, ITEMS, Shop
from harness.deployment import freeze, wait_until
from harness.mariadb import BINLOG
from harness.wire import Connection

RICH = """
[[table]]
name = "items"
keys = ["item:{id}"]
invalidate = ["items-at:{version}", "items-all"]
ttl = 600
filter = { key = "ids", item = "{id}", capacity = 1000 }
stream = { key = "changes" }
"""


def test_old_and_new_keys_fills_and_local_caches(shop: Shop) -> None:
    shop.add_items(3)
    sync = shop.sync(RICH).catch_up()
    shop.sql("INSERT INTO items VALUES (8, 8)")
    sync.catch_up()
    assert not shop.cache.exists("ids"), "a filter of one id would deny the others"
    shop.run("warm", RICH)
    shop.fill("items-at:0", "items-at:1", "items-at:2", "items-all")
    *_, absent = shop.cache.execute_command("CACHE.GET", "item:9")
    shop.cache.execute_command("CACHE.ABSENT", "item:9", absent, "EX", 600)
    *_, token = shop.cache.execute_command("CACHE.GET", "item:7", "LEASE", 600_000)
    shop.cache.delete("changes")

    with Connection(shop.seed) as client:
        client.call("HELLO", 3)
        client.call("CLIENT", "TRACKING", "ON")
        client.call("GET", "item:1")
        shop.sql.script("""
            BEGIN; UPDATE items SET id = 9, version = 1 WHERE id = 1;
            SAVEPOINT s; DELETE FROM items WHERE id = 2; ROLLBACK TO s;
            INSERT INTO items VALUES (7, 1); COMMIT;
            BEGIN; DELETE FROM items WHERE id = 3; ROLLBACK
        """)
        assert client.receive().raw == b">2\r\n$10\r\ninvalidate\r\n*1\r\n$6\r\nitem:1\r\n"
    sync.catch_up()

    assert shop.keys() == {"item:2", "item:3", "item:8", "items-at:2"}
    assert shop.cache.execute_command("CACHE.GET", "item:9")[0] == "miss"
    assert shop.cache.execute_command("CACHE.SET", "item:7", token, "old", "EX", 9) == 0
    assert shop.cache.execute_command("BF.MEXISTS", "ids", 2, 7, 9, 10) == [1, 1, 1, 0]
    update, insert = (entry for _, entry in shop.cache.xrange("changes"))
    assert update.pop("position") != insert.pop("position")
    table = f"{shop.name}.items"
    old, new = '{"id":1,"version":0}', '{"id":9,"version":1}'
    assert update == {"table": table, "op": "update", "old": old, "new": new}
    assert insert == {"table": table, "op": "insert", "new": '{"id":7,"version":1}'}
    assert sync.metrics()["sweeps_total"] == 1


def test_a_key_is_not_deleted_before_queries_can_see_the_change(shop: Shop) -> None:
    """A server that waits for a replica's receipt has sent the transaction, but not committed."""
    shop.add_items(1)
    sync = shop.sync().catch_up()
    shop.sql("SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC")
    shop.sql(
        "SET GLOBAL rpl_semi_sync_master_timeout = 700, GLOBAL rpl_semi_sync_master_enabled = 1"
    )
    shop.running.callback(shop.sql, "SET GLOBAL rpl_semi_sync_master_enabled = 0")
    with ThreadPoolExecutor() as pool:
        update = pool.submit(shop.session(), "UPDATE items SET version = 1")
        was_ahead = False
        while not update.done():
            [(_, logged, *_)] = shop.sql("SHOW MASTER STATUS")
            [(_, visible)] = shop.sql("SHOW STATUS LIKE 'Binlog_snapshot_position'")
            was_ahead |= logged > int(visible)
            if token := shop.cache.execute_command("CACHE.GET", "item:1")[2]:
                [(version,)] = shop.sql("SELECT version FROM items")
                shop.cache.execute_command("CACHE.SET", "item:1", token, version, "EX", 600)
    sync.catch_up()
    assert was_ahead
    assert shop.cache.get("item:1") in (None, "1")


def test_an_xa_transaction_counts_when_it_commits(shop: Shop) -> None:
    shop.add_items(4)
    sync, sessions = shop.sync().catch_up(), {key: shop.session() for key in (1, 2, 3)}
    for key, sql in sessions.items():
        sql.script(f"XA START 'x{key}'; DELETE FROM items WHERE id = {key}; XA END 'x{key}'")
        sql(f"XA PREPARE 'x{key}'")
    sync.catch_up()
    shop.fill("item:1", "item:2", "item:3", "item:4")
    sessions[1]("XA COMMIT 'x1'")
    sessions[2]("XA ROLLBACK 'x2'")
    shop.sql.script(
        "XA START 'y'; DELETE FROM items WHERE id = 4; XA END 'y'; XA COMMIT 'y' ONE PHASE"
    )
    sync.catch_up().stop()
    assert shop.keys() == {"item:2", "item:3"}

    sessions[3]("XA COMMIT 'x3'")
    assert "an XA transaction has committed" in shop.sync().catch_up().log
    assert shop.keys() == set()


def test_changes_without_rows_sweep_the_table(shop: Shop) -> None:
    shop.sql.script("""
        CREATE TABLE lands (id INT PRIMARY KEY, name TEXT);
        CREATE TABLE makers (id INT PRIMARY KEY, land INT REFERENCES lands (id) ON DELETE CASCADE);
        CREATE TABLE items (n INT PRIMARY KEY, id INT, maker INT,
            FOREIGN KEY (maker) REFERENCES makers (id) ON DELETE SET NULL ON UPDATE CASCADE);
        CREATE TABLE parts (id INT) PARTITION BY RANGE (id)
            (PARTITION low VALUES LESS THAN (5), PARTITION high VALUES LESS THAN (9));
        CREATE TABLE spare (id INT); CREATE TABLE beat (n INT);
        INSERT INTO lands VALUES (1, ''); INSERT INTO makers VALUES (1, 1);
        INSERT INTO items VALUES (1, 1, 1)
    """)
    mapping = f'unrelated = ["beat"]{ITEMS}[[table]]\nname = "parts"\nkeys = ["part:{{id}}"]'
    sync = shop.sync(mapping).catch_up()
    assert f"a foreign key passes changes of {shop.name}.lands on" in sync.log
    harmless = """
        UPDATE lands SET name = 'new'; UPDATE makers SET land = NULL; UPDATE makers SET land = 1;
        ANALYZE TABLE items; CREATE TABLE IF NOT EXISTS items (id INT); TRUNCATE spare; FLUSH LOGS;
        SET binlog_format = STATEMENT; INSERT INTO beat VALUES (1)
    """
    for script, swept, reason in [
        (harmless, "", ""),
        ("UPDATE makers SET id = 2", "item", "a foreign key"),
        ("DELETE FROM lands", "item", "a foreign key"),
        ("SET binlog_row_image = MINIMAL; UPDATE items SET id = 2", "item", "MINIMAL"),
        ("SET binlog_format = STATEMENT; INSERT INTO spare VALUES (1)", "item part", "a statement"),
        ("ALTER TABLE parts EXCHANGE PARTITION low WITH TABLE spare", "part", "ALTER"),
        ("ALTER TABLE parts DROP PARTITION low; TRUNCATE items", "item part", "TRUNCATE"),
        ("RENAME TABLE parts TO old; CREATE TABLE parts (id INT)", "part", "RENAME"),
    ]:
        shop.fill("item:77", "part:77", "item:77:visits")
        seen = len(sync.log)
        shop.session().script(script)
        sync.catch_up()
        left = {f"{prefix}:77" for prefix in ("item", "part") if prefix not in swept}
        assert shop.keys("*:77*") == left | {"item:77:visits"}, script
        assert reason in sync.log[seen:]
    assert sync.metrics()["failures_total"] == 0


def test_a_changed_table_is_read_anew(shop: Shop) -> None:
    shop.add_items(3)
    sync = shop.sync().catch_up()
    # It meets rows of three layouts at once.
    freeze(sync.process)
    shop.sql.script("""
        ALTER TABLE items ADD a INT FIRST; UPDATE items SET a = 5;
        ALTER TABLE items ADD b TEXT FIRST
    """)
    shop.fill("item:1")
    sync.process.send_signal(signal.SIGCONT)
    assert sync.catch_up().metrics()["sweeps_total"] == 2
    shop.fill("item:2", "item:3")
    shop.sql("UPDATE items SET a = 3 WHERE id = 2")
    sync.catch_up()
    assert shop.keys() == {"item:3"}

    shop.fill("item:3:cart")
    shop.sql("ALTER TABLE items RENAME COLUMN id TO number")
    assert sync.catch_up().metrics()["unmapped_tables"] == 1
    assert "has no column 'id'" in sync.log
    shop.fill("item:3")
    shop.sql("UPDATE items SET a = 4 WHERE number = 3")
    sync.catch_up()
    assert shop.keys() == {"item:3:cart"}
    shop.cache.delete(*shop.keys("levee:sync:*"))
    wait_until("a new start", lambda: sync.log.count("no position is stored") == 2)
    shop.sql("ALTER TABLE items RENAME COLUMN number TO id")
    assert sync.catch_up().metrics()["unmapped_tables"] == 0
    assert shop.keys() == {"item:3:cart"}

    shop.sql("ALTER TABLE items MODIFY id VARCHAR(9)")
    sync.catch_up()
    assert shop.keys() == set()
    shop.fill("item:text")
    shop.sql("ALTER TABLE items MODIFY id INT")
    sync.catch_up()
    assert shop.keys() == set()


def test_a_changed_mapping_sweeps_only_what_it_matches(shop: Shop) -> None:
    shop.add_items(1)
    mapping = f'name = "shop"{ITEMS}'
    shop.sync(mapping).catch_up().stop()
    for line, left in [
        ("jitter = 0", {"item:7", "items-at:7"}),
        ('invalidate = ["items-at:{version}"]', set()),
        ('columns = ["id"]', set()),
        ('value = "hash"', set()),
    ]:
        shop.fill("item:7", "items-at:7", "items-at:7:cart")
        mapping += f"{line}\n"
        shop.sync(mapping).catch_up().stop()
        assert shop.keys() == left | {"items-at:7:cart"}, line


@pytest.mark.parametrize(
    ("gap", "reason"),
    [
        ("purge", "is gone"),
        ("replace", "the binlog at"),
        ("evict", "no position is stored"),
        ("later format", "is not a position in format 2"),
        ("ask", "--sweep was given"),
    ],
)
def test_a_gap_sweeps_keys_markers_and_fills(shop: Shop, gap: str, reason: str) -> None:
    shop.add_items(2)
    shop.sql("RESET MASTER")
    sync = shop.sync(RICH).catch_up()
    shop.sql("UPDATE items SET version = 1")
    sync.catch_up().stop()
    shop.run("warm", RICH)
    *_, absent = shop.cache.execute_command("CACHE.GET", "item:3")
    shop.cache.execute_command("CACHE.ABSENT", "item:3", absent, "EX", 600)
    *_, token = shop.cache.execute_command("CACHE.GET", "item:4", "LEASE", 600_000)
    shop.fill("items-all", "other")
    shop.sql.script("SET sql_log_bin = 0; INSERT INTO items VALUES (3, 0); SET sql_log_bin = 1")
    (position,) = shop.keys("levee:sync:*:position")
    if gap == "purge":
        shop.sql("FLUSH LOGS")
        purge = "PURGE BINARY LOGS TO 'binlog.000002'"
        wait_until("the purge", lambda: shop.sql(purge) or len(shop.sql("SHOW BINARY LOGS")) == 1)
    elif gap == "replace":
        # Another history, with an event of the same length in the same place.
        shop.sql("RESET MASTER")
        shop.sql.script("UPDATE items SET version = 2 WHERE id < 3; DELETE FROM items WHERE id = 1")
    elif gap == "evict":
        shop.cache.delete(position)
    elif gap == "later format":
        shop.cache.set(position, json.dumps({**json.loads(shop.cache.get(position)), "format": 3}))

    assert reason in shop.sync(RICH, *(["--sweep"] if gap == "ask" else [])).catch_up().log
    assert shop.keys("[io]t*") == {"other"}
    assert shop.cache.execute_command("CACHE.GET", "item:3")[0] == "miss"
    assert shop.cache.execute_command("CACHE.SET", "item:4", token, "old", "EX", 9) == 0
    assert shop.cache.execute_command("BF.EXISTS", "ids", 3)
    assert "sweep" in [entry["op"] for _, entry in shop.cache.xrevrange("changes", count=1)]


def test_a_damaged_binlog_is_passed_over_with_a_sweep(shop: Shop) -> None:
    shop.add_items(2)
    shop.sync().catch_up().stop()
    shop.sql("DELETE FROM items WHERE id = 1")
    [(name, end, *_)] = shop.sql("SHOW MASTER STATUS")
    shop.sql("FLUSH LOGS")
    os.truncate(shop.server.folder / "data" / name, end - 40)
    shop.fill("item:1")
    assert "cannot read its binlog" in shop.sync().catch_up().log
    assert shop.keys() == set()


def test_a_binlog_whose_new_name_sorts_lower_is_still_followed(shop: Shop) -> None:
    shop.add_items(2)
    sync = shop.sync().catch_up()
    shop.running.callback(shop.restart, cleanly=True)
    shop.restart(cleanly=True, options=(*CRASH_SAFE, "--log-bin=a", "--log-bin-index=binlog.index"))
    assert "does not sort after it" in sync.catch_up().log
    shop.fill("item:1", "item:2")
    shop.sql("UPDATE items SET version = 1 WHERE id = 1")
    sync.catch_up()
    assert shop.keys() == {"item:2"}


def test_only_a_crash_that_may_lose_changes_sweeps(shop: Shop) -> None:
    shop.add_items(3)
    sync = shop.sync().catch_up()
    shop.fill("item:1", "item:2", "item:3")
    shop.server.stop(cleanly=True)
    wait_until("the lag to grow", lambda: sync.metrics()["lag_seconds"] > 0.6)
    shop.restart(options=BINLOG)
    shop.sql("UPDATE items SET version = 1 WHERE id = 1")
    sync.catch_up()
    assert shop.keys() == {"item:2", "item:3"}

    try:
        shop.restart(options=BINLOG)
        assert "the database has crashed" in sync.catch_up().log
        assert shop.keys() == set()
    finally:
        shop.sql("SET GLOBAL sync_binlog = 1")


def test_two_copies_take_turns_and_a_flush_loses_nothing(shop: Shop) -> None:
    shop.add_items(3)
    first = shop.sync(RICH, "--takeover", 2).catch_up()
    second = shop.sync(RICH, "--takeover", 2)
    wait_until("the second to stand by", lambda: "standing by" in second.log)
    shop.sql("UPDATE items SET version = 1 WHERE id = 3")
    first.catch_up()
    assert second.metrics()["active"] == second.metrics()["rows_total"] == 0

    shop.fill("item:1")
    asking = shop.sync(RICH, "--sweep")
    wait_until("the third to stand by", lambda: "standing by" in asking.log)
    asking.stop()
    wait_until("the request to be served", lambda: not shop.keys("levee:sync:*:sweep"))
    assert shop.keys() == set()
    assert "--sweep was given" in first.log
    assert first.catch_up().metrics()["sweeps_total"] == 2

    freeze(first.process)
    shop.fill("item:1", "item:2")
    shop.sql("UPDATE items SET version = 1 WHERE id = 1")
    assert second.catch_up().metrics()["sweeps_total"] == 0
    assert shop.keys() == {"item:2"}
    first.process.send_signal(signal.SIGCONT)
    wait_until("the first to stand by", lambda: "standing by" in first.log)
    assert "lost the lock" in first.log
    first.stop()

    shop.cache.flushall()
    wait_until("a new start", lambda: "no position is stored" in second.log)
    second.catch_up()
    assert len(shop.keys("levee:sync:*")) == 2


def test_the_documented_rights_are_enough(shop: Shop) -> None:
    manual = (Path(__file__).parents[4] / "docs/database.md").read_text()
    rules = manual.partition("ACL SETUSER levee on >a-long-password")[2].partition("```")[0]
    keys = ("~item*", "~changes", "~ids", "~{ids}:*")
    shop.cache.execute_command("ACL", "SETUSER", "levee", "on", ">word", *rules.split(), *keys)
    shop.running.callback(shop.cache.execute_command, "ACL", "DELUSER", "levee")
    shop.cache.execute_command("ACL", "LOG", "RESET")
    shop.add_items(2)
    shop.fill("item:9")
    login = ("--user", "levee", "--pass", "word")
    sync = shop.sync(RICH, *login, "--sweep").catch_up()
    shop.run("warm", RICH, *login)
    shop.sql("UPDATE items SET id = 3 WHERE id = 1")
    sync.catch_up().stop()
    assert shop.keys() == {"item:2"}
    assert shop.cache.execute_command("BF.EXISTS", "ids", 3)
    assert shop.cache.acl_log() == []
