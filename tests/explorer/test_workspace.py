"""The tree, the editor, time, and what keeps the page safe."""

import json
import urllib.error
import urllib.request
from urllib.parse import quote

import pytest
from browsing import serving
from conftest import CHECKOUT
from driver import Explorer
from playwright.sync_api import expect

ENDLESS = "SELECT count(*) FROM resample((SELECT * FROM (VALUES (0, 1.0), (9000000000000000000, 2.0)) t(ts, value)), 1)"


def test_one_trace_opens_at_once(page, tine):
    with serving(tine, CHECKOUT / "examples/traces/bank-g1.jfr") as url:
        explorer = Explorer(page, url)
        assert explorer.figure("threadmap").window() == explorer.figure("timeline").window()
        page.goto("about:blank")


def test_gestures_history_and_the_url(explorer, page):
    explorer.item("metronome").dblclick()
    timeline, curve = explorer.figure("timeline"), explorer.figure("timeseries")
    whole = timeline.window()
    timeline.canvas.hover(position={"x": 500, "y": 100})
    page.mouse.wheel(0, -600)
    expect(timeline.canvas).not_to_have_attribute("data-window", f"{whole[0]},{whole[1]}")
    zoomed = timeline.settled().window()
    assert whole[0] < zoomed[0] < zoomed[1] < whole[1]
    page.keyboard.press("m")
    page.wait_for_timeout(600)
    panned = timeline.drag((600, 100), (400, 100)).window()
    assert panned[0] > zoomed[0] and abs(panned[1] - panned[0] - zoomed[1] + zoomed[0]) < 10
    for key, expected in zip(
        "[]tt0g", [zoomed, panned, zoomed, panned, whole, zoomed], strict=True
    ):
        page.keyboard.press(key)
        assert (timeline.settled().window(), curve.settled().window()) == (expected, expected), key

    explorer.state()
    link = page.url
    page.reload()
    assert explorer.figure("timeline").window() == zoomed
    for tool, is_later in [("Play", True), ("Reverse", False)]:
        before = timeline.window()
        explorer.button(tool).click()
        expect(timeline.canvas).not_to_have_attribute("data-window", f"{before[0]},{before[1]}")
        explorer.button("Pause").click()
        assert (timeline.settled().window()[0] > before[0]) == is_later

    # A new URL counts even if the page saves the old view before it hears of it.
    page.evaluate(
        "(url) => { const old = location.href; location.href = url; history.replaceState(null, '', old); }",
        link,
    )
    expect(timeline.canvas).to_have_attribute("data-window", f"{zoomed[0]},{zoomed[1]}")


def test_a_rectangle_selects_outermost_calls_in_every_view(explorer, page):
    explorer.item("orders", "calls").click()
    explorer.offer("flamegraph")
    explorer.offer("timeline")
    timeline = explorer.figure("timeline")
    top = timeline.find(lambda hit: hit["subject"].get("name") == "Shop.sell")[0]["y"]
    timeline.drag((152, top - 14), (800, top + 80), "Shift")
    expect(page.get_by_label("Selection")).to_contain_text("Shop.sell")
    assert not {"Order.total", "Item.total"} & {
        it["name"] for it in explorer.state()["selection"][1:-1]
    }
    assert timeline.pixels("ffe100")

    timeline.canvas.click(position={"x": 300, "y": top}, button="right")
    explorer.choose("Hide thread")
    with pytest.raises(AssertionError, match="no mark"):
        timeline.find(lambda hit: hit["subject"].get("name") == "Shop.sell", ys=[top])


@pytest.mark.parametrize(
    "streams",
    [
        [("counters", "Total Allocated")],
        [("calls", "Beat")],
        [("counters", "Total Allocated"), ("calls", "Mark")],
        [("calls", "Beat"), ("calls", "Mark")],
        [("calls",)],
    ],
)
def test_every_offer_works(explorer, page, streams):
    def choose():
        for index, path in enumerate(streams):
            explorer.item("metronome", *path).click(modifiers=["Control"] * bool(index))

    choose()
    names = page.get_by_label("Offers").get_by_role("button").all_inner_texts()
    for name in [name for name in names if name != "Save as a view"]:
        choose()
        explorer.offer(name)
        if page.get_by_role("dialog").count():
            explorer.button("OK").click()
        expect(page.locator(".panel canvas:visible, .panel table, .trouble, .error")).to_have_count(
            1
        )
        assert page.locator(".trouble, .error").all_inner_texts() == [], name
        explorer.button("Close").click()


def test_search_and_drag_a_stream_onto_a_figure(explorer, page):
    explorer.item("metronome", "counters", "Total Allocated").dblclick()
    curve = explorer.figure("timeseries")
    page.get_by_role("searchbox").fill("root sc")
    expect(explorer.item("orders")).to_have_count(0)
    explorer.item("Root Scan").drag_to(curve.canvas)
    curve.find(lambda hit: hit["subject"].get("name") == "Root Scan", ys=[22])
    explorer.button("SQL").click()
    expect(curve.panel.locator("pre")).to_contain_text("name = 'Root Scan'")
    explorer.button("Export").click()
    with page.expect_download() as download:
        explorer.choose("SVG")
    assert "Root Scan" in download.value.path().read_text()


def test_the_editor_completes_cancels_plots_and_saves(explorer, page):
    page.keyboard.press("q")
    page.get_by_role("textbox", name="SQL").press_sequentially("SELECT * FROM interval_j")
    expect(page.get_by_role("option", name="interval_join")).to_be_visible()
    explorer.run(ENDLESS)
    explorer.button("Cancel").click()
    expect(page.get_by_role("alert")).to_have_text("Cancelled.")
    explorer.run("SELECT nmae FROM intervals")
    expect(page.get_by_role("alert")).to_contain_text("name")
    explorer.run("COPY (SELECT 1) TO 'file.csv'")
    expect(page.get_by_role("alert")).to_contain_text("cannot write the server's files")

    explorer.run("SELECT ts, dur, name FROM intervals WHERE feed = 'bank-g1' ORDER BY ts DESC")
    (latest,) = explorer.value("SELECT max(ts) FROM intervals WHERE feed = 'bank-g1'")
    expect(page.get_by_role("cell").first).to_have_text(latest)
    explorer.button("Plot").click()
    explorer.choose("pie")
    explorer.figure("pie").find(lambda hit: "%" in hit["tip"], ys=[150])
    explorer.button("Save as a view").click()
    page.get_by_label("Name", exact=True).fill("latest calls")
    page.keyboard.press("Enter")
    expect(explorer.item("views and tables", "latest calls")).to_be_visible()


def drop(page, name, content):
    script = "([name, text]) => { const it = new DataTransfer(); it.items.add(new File([text], name)); return it; }"
    page.dispatch_event(
        "main", "drop", {"dataTransfer": page.evaluate_handle(script, [name, content])}
    )


def test_a_dropped_trace_is_stored_and_its_names_stay_text(explorer, page):
    name = "<img src=x onerror=alert(1)>'); DROP FEED orders; --\\"
    events = [
        {"ph": "X", "name": name, "ts": 0, "dur": 9, "pid": 1, "tid": 1, "args": {name: name}},
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": name}},
    ]
    drop(page, "it's <b>.json", json.dumps(events))
    timeline = explorer.figure("timeline")
    timeline.canvas.click(position={"x": 400, "y": 30})
    expect(page.get_by_role("tooltip")).to_contain_text(name)
    expect(page.get_by_label("Selection")).to_contain_text("self time")
    explorer.item("it's <b>", "calls").locator(".twist").click()
    page.get_by_role("treeitem", name=name).click()
    explorer.offer("table")
    expect(page.get_by_role("cell", name=name, exact=True).first).to_be_visible()
    expect(page.locator("main img, nav img, aside img, b")).to_have_count(0)

    drop(page, "it's <b>.json", json.dumps(events[:1]))
    explorer.button("OK").click()
    expect(explorer.item("it's <b>.json-2")).to_be_visible()
    drop(page, "noise.bin", "\0\1\2")
    expect(page.locator(".error")).to_contain_text("noise.bin")


def test_sql_in_a_url_only_reads(page, url):
    panel = {"id": "1", "title": "", "kind": "table", "options": {}, "axis": "", "height": 200}
    state = {"panels": [panel | {"sql": "DROP FEED orders"}]}
    explorer = Explorer(page, f"{url}#{quote(json.dumps(state))}")
    expect(page.get_by_role("alert")).to_contain_text("may only read")
    expect(explorer.item("orders")).to_be_visible()


def status(address, method="GET", **headers):
    try:
        return urllib.request.urlopen(
            urllib.request.Request(address, None, headers, method=method)
        ).status
    except urllib.error.HTTPError as refusal:
        return refusal.code


def test_routes_need_the_token_and_the_right_site(url):
    origin = url.split("/?")[0]
    routes = [
        "feeds",
        "outline",
        "predefined",
        "catalog",
        "sql",
        "rows",
        "frame",
        "hit",
        "export",
        "upload",
    ]
    for path in [
        "",
        "explorer.js",
        "help",
        "nothing",
        "v1/traces",
        *(f"api/{it}" for it in routes),
    ]:
        for query in ["", "?token=", "?token=" + "a" * 32]:
            assert {status(f"{origin}/{path}{query}", method) for method in ("GET", "POST")} == {
                401
            }, path
    assert status(url) == status(url, Origin=origin) == status(url, Host="localhost:1") == 200
    assert status(url, Host="example.invalid") == status(url, Origin="http://localhost:1") == 403
    policy = urllib.request.urlopen(url).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
