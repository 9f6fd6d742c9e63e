"""What is wrong with the database or the mapping is named at the start, with the remedy."""

import os
import subprocess

import pytest

from database.tools import ITEMS, PASSWORD, Shop
from harness.deployment import wait_until
from harness.wire import HOST


@pytest.mark.parametrize(
    ("name", "wrong", "right"),
    [("binlog_format", "MIXED", "ROW"), ("binlog_row_image", "MINIMAL", "FULL")],
)
def test_a_wrong_binlog_format(shop: Shop, name: str, wrong: str, right: str) -> None:
    shop.add_items(1)
    shop.running.callback(shop.sql, f"SET GLOBAL {name} = {right}")
    shop.sql(f"SET GLOBAL {name} = {wrong}")
    assert f"run SET GLOBAL {name} = '{right}'" in shop.run("sync", ITEMS, status=1)


def test_a_time_without_a_binlog_is_refused_and_then_swept(shop: Shop) -> None:
    shop.add_items(1)
    other = ITEMS.replace("item:", "item-too:")
    running = shop.sync().catch_up()
    shop.sync(other).catch_up().stop()
    try:
        shop.restart(cleanly=True, options=())
        assert "restart it with log_bin" in shop.run("sync", other, status=1)
        wait_until("the refusal", lambda: "restart it with log_bin" in running.log)
        shop.run("warm", ITEMS)
        shop.fill("item-too:1")
    finally:
        shop.restart(cleanly=True)
    running.catch_up()
    assert shop.keys() == {"item-too:1"}
    assert "earlier, the database keeps no binlog" in shop.sync(other).catch_up().log
    assert shop.keys() == set()


def test_a_replica_that_does_not_log_what_it_copies(shop: Shop) -> None:
    shop.add_items(1)
    shop.running.callback(shop.sql, "SET GLOBAL read_only = 0")
    shop.sql("SET GLOBAL read_only = 1")
    assert "log_slave_updates" in shop.run("sync", ITEMS, status=1)


def test_each_remedy_for_a_privilege_works(shop: Shop) -> None:
    shop.add_items(1)
    shop.fill("item:1")
    shop.sql("CREATE USER newcomer IDENTIFIED BY %s", PASSWORD)
    shop.sql.script("CREATE TABLE other (n INT); GRANT SELECT ON other TO newcomer")
    url = shop.url("newcomer")
    grant = shop.run("warm", ITEMS, url=url, status=1).partition("Run: ")[2]
    assert grant.strip() == f"GRANT SELECT ON `{shop.name}`.`items` TO 'newcomer'@'%'"
    shop.sql(grant)
    shop.run("warm", ITEMS, url=url)
    for _ in ("without either", "with only the lesser"):
        grant = shop.run("sync", ITEMS, url=url, status=1).partition("Run: ")[2]
        assert (
            grant.strip() == "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO 'newcomer'@'%'"
        )
        shop.sql("GRANT REPLICATION CLIENT ON *.* TO newcomer")
    assert shop.keys() == {"item:1"}, "a start that fails deletes nothing"


@pytest.mark.parametrize("verb", ["warm", "sync"])
def test_an_unknown_table_or_column(shop: Shop, verb: str) -> None:
    assert f"line 3: the database has no table {shop.name}.items" in shop.run(verb, ITEMS, status=1)
    shop.add_items(1)
    output = shop.run(verb, ITEMS.replace("{id}", "{sku}"), status=1)
    assert f"line 4: {shop.name}.items has no column 'sku'; use one of id, version" in output


def test_names_and_values_stay_text(shop: Shop) -> None:
    table, column, value = "a`; DROP TABLE b; -- ", "x` FROM b #", "'; DROP TABLE b; --"
    shop.sql("CREATE TABLE b (n INT)")
    quoted = [f"`{name.strip().replace('`', '``')}`" for name in (table, column)]
    shop.sql(f"CREATE TABLE {quoted[0]} ({quoted[1]} TEXT)")
    shop.sql(f"INSERT INTO {quoted[0]} VALUES (%s)", value)
    mapping = f'[[table]]\nname = "{table.strip()}"\nkeys = ["item[*:{{{column}}}"]\nttl = 600'
    shop.run("warm", mapping)
    assert shop.keys() == {f"item[*:{value}"}
    shop.sync(mapping).catch_up()
    assert shop.keys() == set()
    assert "READ ONLY" in shop.run("warm", mapping, "--query", "DROP TABLE b", status=1)
    assert shop.sql("SELECT COUNT(*) FROM b") == [(0,)]


def test_the_password_has_three_sources_and_is_never_printed(shop: Shop) -> None:
    shop.add_items(1)
    address = f"{HOST}:{shop.server.port}/{shop.name}"
    assert "Access denied" in shop.run("warm", ITEMS, url=shop.url(password="s3cret!"), status=1)
    assert "%2F" in shop.run("warm", ITEMS, url=f"mysql://levee:{PASSWORD}@{address}", status=1)
    assert "mysql://USER" in shop.run("warm", ITEMS, url=f"levee:s3cret@{address}", status=1)

    file = shop.write("password", PASSWORD + "\r\n")
    shop.run("warm", ITEMS, "--database-password-file", file, url=f"mariadb://levee@{address}")
    variables = {
        "LEVEE_DATABASE_URL": f"mysql://levee@{address}",
        "LEVEE_DATABASE_PASSWORD": PASSWORD,
    }
    subprocess.run(shop.command("warm", ITEMS, url=""), env=os.environ | variables, check=True)
