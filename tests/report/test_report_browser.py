"""The report in a real browser, driven over a pipe by the DevTools protocol."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Debian's chromium package")

SCRIPT = "<script>console.log('ran')</script>"
IMAGE = '"><img src=absent.png onerror=console.log(1)>'
CLOSING = "</text></svg><b>$\\frac$ `&amp;`"
MODEL = f"""
def simulate(**given):
    rate, scheme, layers = given["rate"], given["scheme"], given[{IMAGE!r}]
    if rate > 10:
        raise RuntimeError({SCRIPT!r})
    return {{{SCRIPT!r}: rate**0.1 + layers / 9, {CLOSING!r}: layers + (scheme == "<i>")}}
"""
SURVEY = """({
  tags: [...new Set([...document.querySelectorAll("*")].map(node => node.localName))],
  handlers: [...document.querySelectorAll("*")]
    .flatMap(node => node.getAttributeNames()).filter(name => name.startsWith("on")),
  text: document.body.textContent,
  figures: document.querySelectorAll("figure svg").length,
  sideways: document.documentElement.scrollWidth > innerWidth,
  cut: [...document.querySelectorAll("figure text")].filter(text => {
    const own = text.getBoundingClientRect(), whole = text.closest("svg").getBoundingClientRect();
    return own.left < whole.left - 2 || own.right > whole.right + 2
      || own.bottom > whole.bottom + 2;
  }).map(text => text.textContent),
})"""


class Browser:
    def __init__(self, profile):
        flags = [
            "--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe",
            "--disable-background-networking", "--disable-component-update", "--no-first-run",
            "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}",
            "--window-size=1000,800",
        ]  # fmt: skip
        # Chromium reads descriptor 3 and writes to 4. `timeout` ends a hang, and so the pipe.
        script = 'exec timeout 120 "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        self.process = subprocess.Popen(
            ["sh", "-c", script, "sh", CHROMIUM, *flags],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True,
        )  # fmt: skip
        self.unread, self.events = b"", []

    def receive(self):
        while b"\0" not in self.unread:
            more = self.process.stdout.read1()
            assert more, "Chromium has stopped"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, session=None, **params):
        message = {"id": 1, "method": method, "params": params}
        self.process.stdin.write(json.dumps(message | (session or {})).encode() + b"\0")
        self.process.stdin.flush()
        while "id" not in (answer := self.receive()):
            pass
        return answer["result"]

    def visit(self, page):
        """What the page holds, what it wrote to the console, and what else it asked for."""
        target = self.call("Target.createTarget", url="about:blank")
        session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable", session)
        self.call("Page.setBypassCSP", session, enabled=True)  # escaping alone must be enough
        self.events.clear()
        self.call("Page.navigate", session, url=(url := page.resolve().as_uri()))
        while not any(event.get("method") == "Page.loadEventFired" for event in self.events):
            self.receive()
        found = self.call("Runtime.evaluate", session, expression=SURVEY, returnByValue=True)

        def heard(*methods):
            return [event["params"] for event in self.events if event.get("method") in methods]

        console = heard("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")
        asked = [event["request"]["url"] for event in heard("Network.requestWillBeSent")]
        others = [other for other in asked if other != url and not other.startswith("data:")]
        return found["result"]["value"], console, others


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    with browser.process:
        yield browser
        os.killpg(browser.process.pid, signal.SIGKILL)


def test_the_browser_notices_markup_that_runs(browser, tmp_path):
    (tmp_path / "bad.html").write_text(SCRIPT + IMAGE)
    page, console, requests = browser.visit(tmp_path / "bad.html")
    assert console
    assert "script" in page["tags"] and page["handlers"] == ["onerror"]
    assert requests == [(tmp_path / "absent.png").as_uri()]


def test_a_report_full_of_markup_stays_text_and_asks_for_nothing(browser, new_study, hmwave):
    new_study(
        MODEL,
        parameters={
            "rate": {"log_uniform": [1e-3, 100]},
            "scheme": {"choice": ["<i>", "</td>", "c"]},
            IMAGE: {"integer": [1, 9]},
        },
        outputs={SCRIPT: {"observed": 1.4, "sd": 0.05}, CLOSING: {"range": [2, None]}},
        waves={"runs": 25},
    )
    Path("study.yaml").write_text("# <i>Title</i>\n\n" + Path("study.yaml").read_text())
    hmwave("update study.h5")
    hmwave("run-wave study.h5")
    hmwave("report study.h5")
    page, console, requests = browser.visit(Path("study.html"))
    assert (console, requests, page["handlers"]) == ([], [], [])
    assert not {"script", "img", "i"} & set(page["tags"])
    for text in (SCRIPT, IMAGE, CLOSING, "<i>Title</i>", f"RuntimeError: {SCRIPT}"):
        assert text in page["text"]
    assert page["figures"] >= 12
    assert (page["cut"], page["sideways"]) == ([], False)
