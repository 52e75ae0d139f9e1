"""Drives the page as a user does. Marks on a canvas are found by asking what is at each place."""

import json
from urllib.parse import unquote

from playwright.sync_api import expect

FIND = """async ([panel, points]) => {
  const token = new URLSearchParams(location.search).get("token");
  const headers = { "content-type": "application/json" };
  const ask = async (at) => [at, await (await fetch(`api/hit?token=${token}`,
    { method: "POST", headers, body: JSON.stringify({ panel, at }) })).json()];
  return (await Promise.all(points.map(ask))).filter(([, hit]) => hit);
}"""
SETTLED = (
    """() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"""
)


class Explorer:
    def __init__(self, page, url):
        self.page, self.url = page, url
        page.goto(url)
        expect(page.get_by_role("tree")).to_be_visible()

    def item(self, *path):
        """The last of some nested items of the tree, with those above it opened."""
        found = self.page.get_by_role("treeitem", name=path[0], exact=True).first
        for label in path[1:]:
            if found.get_attribute("aria-expanded") == "false":
                found.locator(".twist").click()
                expect(found).to_have_attribute("aria-expanded", "true")
            expect(self.page.get_by_role("treeitem", name="Loading…")).to_have_count(0)
            below = f"xpath=following-sibling::*[@aria-label={json.dumps(label)}]"
            found = found.locator(below).first
        return found

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def offer(self, name):
        self.page.get_by_label("Offers").get_by_role("button", name=name, exact=True).click()

    def choose(self, name):
        self.page.get_by_role("menuitem", name=name, exact=True).click()

    def figure(self, kind, index=-1):
        figure = Figure(self.page, self.page.locator(f".panel[data-kind={kind}]").nth(index))
        figure.panel.scroll_into_view_if_needed()
        return figure.settled()

    def run(self, sql):
        if not self.page.get_by_role("textbox", name="SQL").count():
            self.button("SQL editor").click()
        self.page.get_by_role("textbox", name="SQL").fill(sql)
        self.button("Run").click()

    def value(self, sql):
        """What the server answers, to check the page against."""
        address = self.url.replace("/?", "/api/sql?")
        return self.page.request.post(address, data={"sql": sql}).json()["rows"][0]

    def state(self):
        self.page.wait_for_timeout(600)
        return json.loads(unquote(self.page.evaluate("location.hash.slice(1)")))


class Figure:
    def __init__(self, page, panel):
        self.page, self.panel, self.canvas = page, panel, panel.locator("canvas")

    def settled(self):
        expect(self.canvas).to_be_visible()
        self.page.evaluate(SETTLED)
        expect(self.panel.locator(".figure")).to_have_attribute("aria-busy", "false")
        self.page.evaluate(SETTLED)
        return self

    def window(self):
        """The time of the picture that the server last drew."""
        first = self.canvas.get_attribute("data-window").split()[0]
        return tuple(map(int, first.split(",")))

    def size(self):
        box = self.canvas.bounding_box()
        return box["width"], box["height"]

    def find(self, test, xs=None, ys=None):
        """The first place whose hit passes the test, and that hit."""
        width, height = self.settled().size()
        for y in ys or range(8, int(height), 7):
            points = [[x, y] for x in xs or range(8, int(width), 13)]
            for (x, y), hit in self.page.evaluate(
                FIND, [self.panel.get_attribute("data-id"), points]
            ):
                if test(hit | {"subject": hit["subject"] or {}}):
                    return {"x": x, "y": y}, hit
        raise AssertionError("no mark passes the test")

    def drag(self, start, end, key=None):
        box = self.canvas.bounding_box()
        if key:
            self.page.keyboard.down(key)
        self.page.mouse.move(box["x"] + start[0], box["y"] + start[1])
        self.page.mouse.down()
        self.page.mouse.move(box["x"] + end[0], box["y"] + end[1], steps=4)
        self.page.mouse.up()
        if key:
            self.page.keyboard.up(key)
        return self.settled()

    def pixels(self, color):
        """The places of the pixels of just this colour."""
        script = """(canvas, [red, green, blue]) => {
          const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
          copy.fillStyle = "white";
          copy.fillRect(0, 0, canvas.width, canvas.height);
          copy.drawImage(canvas, 0, 0);
          const { data } = copy.getImageData(0, 0, canvas.width, canvas.height), found = [];
          for (let at = 0; at < data.length; at += 4) {
            const miss = Math.abs(data[at] - red) + Math.abs(data[at + 1] - green) + Math.abs(data[at + 2] - blue);
            if (miss < 12) found.push([at / 4 % canvas.width, Math.floor(at / 4 / canvas.width)]);
          }
          return found;
        }"""
        return self.settled().canvas.evaluate(script, list(bytes.fromhex(color)))
