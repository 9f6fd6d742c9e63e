"""The same commands go to Redis and to Levee, and the replies must match."""

from itertools import islice

import pytest

from conftest import Servers
from families import FAMILIES
from harness.differential import Comparison
from harness.episodes import EVERY_FAMILY, Episodes
from harness.grammar import Via
from harness.routable import routable

RUNS = [
    pytest.param(via, family, protocol, id=f"{via.name.lower()}-{family}-resp{protocol}")
    for via in Via
    for family in (*FAMILIES, EVERY_FAMILY)
    for protocol in (2, 3)
    # The router's run in database 0 has shown each family in both protocols.
    if via != Via.DATABASE or protocol == 2 or family == EVERY_FAMILY
    if Episodes(FAMILIES, via).rules(family)
]
SPLIT = {rule.name for family in FAMILIES.values() for rule in family.rules if rule.split}
both_protocols = pytest.mark.parametrize("protocol", [2, 3], ids=["resp2", "resp3"])


@pytest.mark.parametrize(("via", "family", "protocol"), RUNS)
def test_random_commands(
    compared: Servers, pytestconfig: pytest.Config, via: Via, family: str, protocol: int
) -> None:
    seed, steps = pytestconfig.getoption("seed"), pytestconfig.getoption("steps")
    episodes = Episodes(FAMILIES, via, extensions=pytestconfig.getoption("subject") != "redis")
    comparison = Comparison(*compared.ports(via), protocol, episodes.reset)

    generated = episodes.generate(family, f"{seed}/{via.name}/{protocol}", steps)
    if via == Via.ROUTER:
        generated = routable(generated, comparison.oracle_port, SPLIT)
    found = comparison.search(generated)

    if differences := list(islice(found, None if pytestconfig.getoption("keep_going") else 1)):
        again = f"Repeat with: scripts/compat.sh --family {family} --seed {seed} --steps {steps}"
        pytest.fail("\n\n".join([again, *map(str, differences)]), pytrace=False)


@both_protocols
@pytest.mark.parametrize("family", [name for name, family in FAMILIES.items() if family.scripts])
def test_scripts_on_a_node(compared: Servers, family: str, protocol: int) -> None:
    comparison = Comparison(*compared.ports(Via.NODE), protocol, Episodes(FAMILIES, Via.NODE).reset)

    if differences := list(comparison.search(FAMILIES[family].scripts)):
        pytest.fail("\n\n".join(map(str, differences)), pytrace=False)


@both_protocols
@pytest.mark.parametrize("family", ["acl", "connection", "pubsub", "transactions"])
def test_scripts_through_a_router(compared: Servers, family: str, protocol: int) -> None:
    reset = Episodes(FAMILIES, Via.ROUTER).reset
    scripts = [it for it in FAMILIES[family].scripts if all(step.name != "SWAPDB" for step in it)]

    if differences := list(
        Comparison(*compared.ports(Via.ROUTER), protocol, reset).search(scripts)
    ):
        pytest.fail("\n\n".join(map(str, differences)), pytrace=False)
