"""Chromium without a window, driven over a pipe by its DevTools protocol. It resolves no host."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

import pytest

FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]


class Page:
    """One tab. `events` holds what it has announced since it last opened a file."""

    def __init__(self, process):
        self.process, self.ids, self.unread, self.events, self.session = process, count(1), b"", [], {}
        target = self.ask("Target.createTarget", url="about:blank")
        self.session = self.ask("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.ask(f"{domain}.enable")

    def _read(self):
        while b"\0" not in self.unread:
            more = self.process.stdout.read1(1 << 20)
            assert more, "chromium has stopped"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def ask(self, method, **params):
        message = {"id": next(self.ids), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self._read()).get("id") != message["id"]:
            pass
        assert "result" in reply, reply
        return reply["result"]

    def announced(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, path, width=1100):
        self.ask(
            "Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False
        )
        self.events.clear()
        self.ask("Page.navigate", url=path.resolve().as_uri())
        while not self.announced("Page.loadEventFired"):
            self._read()
        assert not self.announced("Runtime.exceptionThrown", "Log.entryAdded")

    def run(self, function, *arguments):
        """Call a JavaScript function in the page."""
        code = f"({function})(...{json.dumps(arguments)})"
        reply = self.ask("Runtime.evaluate", expression=code, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")


@contextmanager
def browser(profile):
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    on_pipes = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
    command = ["sh", "-c", on_pipes, "sh", program, *FLAGS, f"--user-data-dir={profile}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Page(process)
        finally:
            process.terminate()
