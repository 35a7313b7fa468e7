"""Chromium and Firefox behind one small interface. Neither may look up any host."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

PROGRAMS = {
    "chromium": shutil.which("chromium") or shutil.which("google-chrome"),
    "firefox": shutil.which("firefox-esr") or shutil.which("firefox"),
}
MARKUP = "</script><img src=x id=planted> &amp; \\1 $(touch x) /*js*/"
LAPTOP, PHONE = (1366, 768), (390, 740)
# Resolves once the page has drawn what it was last asked for.
SETTLED = """new Promise((done) => {
  const next = () => setTimeout(document.body.dataset.ready ? done : wait);
  const wait = () => requestAnimationFrame(next);
  wait();
  setTimeout(done, 20000);
})"""


class Browser:
    def open(self, path, address="", size=LAPTOP):
        self.load("about:blank", size)
        self.load(path.as_uri() + address, size)
        self.run(SETTLED)
        assert self.run("document.body.dataset.ready")
        self.run("void addEventListener('error', (e) => { window.failure = e.message; })")
        return self

    def settle(self):
        assert self.run(f"{SETTLED}.then(() => window.failure ?? null)") is None

    def each(self, selector, expression):
        """The value of an expression in `e`, for each element."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.run(f"{found}.map((e) => {expression})")

    def text(self, selector):
        (text,) = self.each(selector, "e.textContent")
        return text

    def table(self, selector):
        return self.each(f"{selector} tr:has(td)", "[...e.cells].map((cell) => cell.textContent)")

    def facts(self):
        return dict(self.each("dt", "[e.textContent, e.nextSibling.textContent]"))

    def tiles(self):
        return dict(self.each(".tiles div", "[e.lastChild.textContent, e.firstChild.textContent]"))

    def box(self, selector):
        """Left, top, right and bottom of the first such element, in the window."""
        box = self.each(selector, "e.getBoundingClientRect().toJSON()")[0]
        return [box[side] for side in ("left", "top", "right", "bottom")]

    def in_view(self, selector):
        left, top, right, bottom = self.box(selector)
        width, height = self.run("[innerWidth, innerHeight]")
        return 0 <= left < right <= width and 0 <= top < bottom <= height

    def click(self, selector, text="", at=(0.5, 0.5)):
        """With the mouse, on the first such element that begins with the text."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        box = self.run(
            f"(e => (e.scrollIntoView({{block: 'center'}}), e.getBoundingClientRect().toJSON()))"
            f"({found}.find((e) => e.textContent.startsWith({json.dumps(text)})))"
        )
        self.mouse(box["x"] + at[0] * box["width"], box["y"] + at[1] * box["height"])
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.key(key)
        self.settle()


class Chromium(Browser):
    def __init__(self, page):
        self.page = page

    def load(self, url, size):
        self.page.set_viewport_size({"width": size[0], "height": size[1]})
        self.page.goto(url)

    def run(self, expression):
        return self.page.evaluate(expression)

    def mouse(self, x, y):
        self.page.mouse.click(x, y)

    def key(self, key):
        self.page.keyboard.press(key)


class Firefox(Browser):
    """By Marionette, its own remote protocol: JSON behind a length and a colon."""

    KEYS = (("Tab", 4), ("Enter", 7), ("Escape", 12), ("ArrowLeft", 18), ("ArrowRight", 20))

    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self._call("WebDriver:NewSession")

    def load(self, url, size):
        """Its window is never narrower than 500 pixels."""
        bars = self.run("[outerWidth - innerWidth, outerHeight - innerHeight]")
        self._call("WebDriver:SetWindowRect", width=size[0] + bars[0], height=size[1] + bars[1])
        self._call("WebDriver:Navigate", url=url)

    def run(self, expression):
        return self._call("WebDriver:ExecuteScript", script=f"return {expression}")["value"]

    def mouse(self, x, y):
        presses = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self._act("pointer", {"type": "pointerMove", "x": round(x), "y": round(y)}, *presses)

    def key(self, key):
        value = {name: chr(0xE000 + code) for name, code in self.KEYS}.get(key, key)
        self._act("key", *({"type": kind, "value": value} for kind in ("keyDown", "keyUp")))

    def _act(self, kind, *actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self._call("WebDriver:PerformActions", actions=[source])

    def _call(self, command, **parameters):
        message = json.dumps([0, 1, command, parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))


@contextmanager
def chromium(_folder=None):
    from playwright.sync_api import sync_playwright

    problems, arguments = [], ["--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=PROGRAMS["chromium"], args=arguments)
        page = browser.new_page(offline=True)
        page.on("pageerror", problems.append)
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))
        yield Chromium(page)
    assert problems == []


@contextmanager
def firefox(folder):
    """With its profile in an empty folder."""
    settings = {
        "marionette.port": 0,
        "network.dns.disabled": True,
        "network.proxy.type": 0,
        "network.captive-portal-service.enabled": False,
        "network.connectivity-service.enabled": False,
    }
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in settings.items())
    (folder / "user.js").write_text("".join(lines))
    command = [
        PROGRAMS["firefox"],
        "--headless",
        "--marionette",
        "--no-remote",
        "--profile",
        folder,
    ]
    port, deadline = folder / "MarionetteActivePort", time.monotonic() + 60
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not (port.exists() and port.read_text()):
                assert process.poll() is None and time.monotonic() < deadline, (
                    "Firefox did not start"
                )
                time.sleep(0.05)
            with socket.create_connection(("127.0.0.1", int(port.read_text())), 60) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            process.terminate()


def listed(page, box, button):
    """All rows of a list, page by page."""
    page.click(f"{box} button", button)
    found = page.table(box)
    while not page.each(f"{box} > p:last-child button", "e.disabled")[1]:
        page.run(f"document.querySelector('{box} > p:last-child button + button').click()")
        found += page.table(box)
    return found
