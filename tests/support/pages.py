"""Reading a report: its words, its packed data, and the page in a browser."""

import gzip
import html
import json
import re
import shutil
from base64 import b64decode
from contextlib import contextmanager

import numpy as np
import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
LAPTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def words(path):
    """What a reader sees before any script has run."""
    body = re.sub(r"<(style|script)\b.*?</\1>", "", path.read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</(td|th|dd)>", " ", body))).split())


def unpacked(path, name="page"):
    kind, text = re.search(rf'id="packed-{name}" data-type="(\w*)">([^<]*)', path.read_text()).groups()
    contents = gzip.decompress(b64decode(text))
    return np.frombuffer(contents, kind) if kind else json.loads(contents)


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


class Page:
    """A report in a browser. `problems` collects console messages, script errors, dialogs and requests."""

    def __init__(self, browser, path, screen=LAPTOP, fragment=""):
        self.tab, self.problems = browser.new_page(**screen), []
        self.tab.set_default_timeout(120_000)
        for event in ("console", "pageerror", "dialog"):
            self.tab.on(event, lambda what: self.problems.append(str(what)))
        own = (path.as_uri(), "blob:", "data:")
        self.tab.on("request", lambda request: request.url.startswith(own) or self.problems.append(request.url))
        self.tab.goto(path.as_uri() + fragment)
        self.settle()

    def settle(self):
        self.tab.wait_for_selector("body[aria-busy=false]")

    def filter(self, **wanted):
        """Set the regions' filters to these alone."""
        self.tab.evaluate("document.getElementById('filters').reset()")
        for name, value in wanted.items():
            field = self.tab.locator(f"#filters [name={name}]")
            field.select_option(label=value) if name in ("direction", "kind") else field.fill(value)
        self.settle()

    def click(self, selector):
        self.tab.locator(selector).first.click()
        self.settle()

    def rows(self, table):
        """A table's rows as it shows them, each by its headings."""
        cells = "(table) => [...table.rows].map((row) => [...row.cells].map((cell) => cell.textContent))"
        head, *rows = self.tab.locator(f"#{table}").evaluate(cells)
        return [dict(zip(head, row, strict=True)) for row in rows if len(row) == len(head)]

    def traces(self, chart):
        return self.tab.locator(f"#{chart}").evaluate("(chart) => JSON.parse(JSON.stringify(chart.data))")

    def download(self, selector):
        with self.tab.expect_download() as download:
            self.tab.locator(selector).evaluate("(button) => button.click()")
        return download.value.path()

    def point_at(self, chart, x, y):
        """Move the mouse to a place in a chart's own units, and return what the chart then says."""
        place = """(chart, [x, y]) => {
            chart.scrollIntoView({block: "center"});
            const {xaxis, yaxis} = chart._fullLayout, {left, top} = chart.getBoundingClientRect();
            return [left + xaxis._offset + xaxis.d2p(x), top + yaxis._offset + yaxis.d2p(y)];
        }"""
        self.tab.mouse.move(0, 0)
        self.tab.mouse.move(*self.tab.locator(f"#{chart}").evaluate(place, [x, y]))
        return self.tab.locator(f"#{chart} .hovertext").text_content()

    def press(self):
        self.tab.mouse.down()
        self.tab.mouse.up()
        self.settle()
