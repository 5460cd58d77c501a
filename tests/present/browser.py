"""Chromium without a window, driven over a pipe by its DevTools protocol, and Firefox. Neither resolves any host."""

import json
import shutil
import socket
import subprocess
import time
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


class FirefoxPage:
    """The same for Firefox, through Marionette, its own protocol, on a port of this machine that it picks."""

    def __init__(self, stream):
        self.stream, self.ids = stream, count(1)
        self._read()
        self.ask("WebDriver:NewSession")

    def _read(self):
        length = b"".join(iter(lambda: self.stream.read(1) or pytest.fail("Firefox has stopped"), b":"))
        return json.loads(self.stream.read(int(length)))

    def ask(self, command, **params):
        message = json.dumps([0, next(self.ids), command, params]).encode()
        self.stream.write(b"%d:%b" % (len(message), message))
        self.stream.flush()
        *_, error, result = self._read()
        assert error is None, error
        return result

    def open(self, path):
        self.ask("WebDriver:Navigate", url=path.resolve().as_uri())

    def run(self, function, *arguments):
        return self.ask(
            "WebDriver:ExecuteScript", script=f"return ({function})(...arguments)", args=arguments
        )["value"]


@contextmanager
def firefox(profile):
    program = (
        shutil.which("firefox") or shutil.which("firefox-esr") or pytest.skip("Firefox is not installed")
    )
    preferences = {
        "marionette.port": 0,
        "network.dns.disabled": True,
        "network.captive-portal-service.enabled": False,
    }
    preferences |= {"network.connectivity-service.enabled": False}
    (profile / "user.js").write_text(
        "".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in preferences.items())
    )
    command, port = (
        [program, "--headless", "--marionette", "--profile", profile],
        profile / "MarionetteActivePort",
    )
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not (port.exists() and port.read_text()):
                assert process.poll() is None, "Firefox did not start"
                time.sleep(0.1)
            with (
                socket.create_connection(("127.0.0.1", int(port.read_text()))) as link,
                link.makefile("rwb") as stream,
            ):
                yield FirefoxPage(stream)
        finally:
            process.terminate()
