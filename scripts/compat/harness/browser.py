"""A headless Chromium that stays off the network, driven through WebDriver."""

import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.deployment import wait_until
from harness.ports import free_ports
from harness.servers import PATIENCE_SECONDS
from harness.wire import HOST

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}",
)
TAB, ARROW_LEFT = "\ue004", "\ue012"

direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Browser:
    def __init__(self, session: str) -> None:
        self._session = session

    def open(self, url: str) -> None:
        self._ask("url", url=url)

    def evaluate(self, expression: str) -> object:
        return self._ask("execute/sync", script=f"return {expression}", args=[])

    def texts(self, selector: str) -> list[str]:
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return list(
            self._ask("execute/sync", script=f"return {found}.map(e => e.textContent)", args=[])
        )

    def press(self, keys: str) -> None:
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self._ask("actions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])

    def emulate(self, width: int, height: int, scheme: str) -> None:
        self._devtools(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self._devtools(
            "Emulation.setEmulatedMedia",
            features=[{"name": "prefers-color-scheme", "value": scheme}],
        )

    def screenshot(self) -> bytes:
        return base64.b64decode(self._devtools("Page.captureScreenshot")["data"])

    def console(self) -> list[str]:
        """What has been logged since the last call."""
        return [entry["message"] for entry in self._ask("se/log", type="browser")]

    def requests(self) -> list[str]:
        """The addresses asked for since the last call."""
        log = self._ask("se/log", type="performance")
        events = (json.loads(entry["message"])["message"] for entry in log)
        sent = (event for event in events if event["method"] == "Network.requestWillBeSent")
        return [event["params"]["request"]["url"] for event in sent]

    def _devtools(self, method: str, **parameters: object) -> Any:  # noqa: ANN401
        return self._ask("goog/cdp/execute", cmd=method, params=parameters)

    def _ask(self, path: str, **body: object) -> Any:  # noqa: ANN401
        return _post(f"{self._session}/{path}", body)


@contextmanager
def chromium() -> Iterator[Browser]:
    (port,) = free_ports(1)
    # As root, Chromium starts only without its sandbox.
    flags = [*FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    wishes = {
        "goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags},
        "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
    }
    words = ["chromedriver", f"--port={port}", "--silent"]
    with tempfile.TemporaryDirectory(prefix="levee-browser-", ignore_cleanup_errors=True) as folder:
        driver = subprocess.Popen(words, env={**os.environ, "TMPDIR": folder}, process_group=0)
        try:
            wait_until("ChromeDriver to listen", lambda: _listens(port))
            sessions = f"http://{HOST}:{port}/session"
            session = _post(sessions, {"capabilities": {"alwaysMatch": wishes}})
            yield Browser(f"{sessions}/{session['sessionId']}")
        finally:
            os.killpg(driver.pid, signal.SIGKILL)
            driver.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _post(url: str, body: object) -> Any:  # noqa: ANN401
    try:
        with direct.open(url, json.dumps(body).encode(), PATIENCE_SECONDS) as response:
            return json.load(response)["value"]
    except urllib.error.HTTPError as error:
        raise RuntimeError(json.load(error)["value"]["message"]) from None
