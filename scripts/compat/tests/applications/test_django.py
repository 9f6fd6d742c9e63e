"""Django's own Redis cache backend."""

from collections.abc import Iterator

import pytest
from django.core.cache.backends.redis import RedisCache

from harness.deployment import Deployment, wait_until


@pytest.fixture(params=["node", "router"])
def cache(deployed: Deployment, request: pytest.FixtureRequest) -> Iterator[RedisCache]:
    cache = RedisCache(deployed.url(request.param), {"KEY_PREFIX": "shop"})
    yield cache
    cache.close()


def test_values_counters_and_timeouts(cache: RedisCache) -> None:
    basket = {"items": [("tea", 2)], "note": "für Zoë"}
    assert cache.get_or_set("basket", basket) == basket
    assert not cache.add("basket", "other")
    cache.set("visits", 41, timeout=None)
    assert cache.incr("visits") == 42
    assert cache.incr_version("visits") == 2
    assert cache.get_many(["visits", "basket", "absent"]) == {"basket": basket}

    assert cache.touch("basket", timeout=1)
    wait_until("the basket to expire", lambda: not cache.has_key("basket"))
    assert cache.get("visits", version=2) == 42
    cache.clear()
    assert cache.get("visits", version=2) is None


def test_many_at_once(cache: RedisCache) -> None:
    pages = {f"page:{number}": f"<h1>{number}</h1>" for number in range(100)}

    assert cache.set_many(pages, timeout=600) == []
    assert cache.get_many(pages) == pages
    cache.delete_many(list(pages)[1:])
    assert cache.get_many(pages) == {"page:0": "<h1>0</h1>"}
