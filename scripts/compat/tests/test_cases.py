"""Recorded conversations, with the replies on which Redis and Valkey agree."""

import json
import os
from pathlib import Path

import pytest

from conftest import Servers
from harness.grammar import Via
from harness.wire import Connection

FOLDER = Path(os.environ["LEVEE_CASES"])
LINES = (FOLDER / "replies.jsonl").read_text().splitlines() if FOLDER.is_dir() else []
MISSING = pytest.mark.skip(reason=f"NOT replayed: no folder {FOLDER} (set LEVEE_CASES)")
CASES = [pytest.param(case["steps"], id=case["name"]) for case in map(json.loads, LINES)]


@pytest.mark.parametrize("steps", CASES or [pytest.param([], marks=MISSING)])
def test_recorded_replies(compared: Servers, steps: list[dict]) -> None:
    _, port = compared.ports(Via.NODE)
    with Connection(port) as connection:
        assert connection.call("FLUSHALL").text == b"OK"
        for step in steps:
            words = [word.encode("latin-1") for word in step["send"]]
            reply = connection.call(*words).raw.decode("latin-1")
            if "expect" in step:
                assert reply == step["expect"], step["send"]
            else:
                assert reply.startswith(step["expect_prefix"]), (step["send"], reply)
