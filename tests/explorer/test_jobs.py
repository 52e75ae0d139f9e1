"""What performance engineers come to the explorer for."""

import re
import subprocess
import time

import pytest
from browsing import serving
from conftest import CHECKOUT
from driver import Explorer
from playwright.sync_api import expect

YELLOW, PALE_YELLOW, RED, SHADED = "ffe100", "fff8c7", "e01010", "f2bebe"


def is_call(name):
    return lambda hit: hit["subject"].get("type") == "call" and name in hit["subject"]["name"]


def test_find_the_worst_pause_and_zoom_to_it(explorer, page):
    explorer.item("bank-g1", "calls").dblclick()
    explorer.item("bank-g1", "predefined figures", "Pauses").click()
    histogram = explorer.figure("histogram")
    place, _ = histogram.find(lambda hit: " at ts " in hit["tip"])
    histogram.canvas.click(position=place)
    page.get_by_label("Greatest rows").get_by_role("button").first.click()

    ts, dur = map(int, explorer.value("SELECT ts, dur FROM gc_pauses('bank-g1') ORDER BY dur DESC"))
    timeline = explorer.figure("timeline")
    start, end = timeline.window()
    assert start < ts < ts + dur < end < start + 3 * dur
    assert len(timeline.pixels(YELLOW)) > 1000


def test_the_greatest_rows_are_those_of_the_time_in_view(explorer, page):
    explorer.item("metronome", "calls", "Beat").click()
    explorer.offer("timeseries")
    lanes = explorer.figure("timeseries")
    width, _ = lanes.size()
    start, end = lanes.drag((width - 400, 30), (width - 200, 40), "Alt").window()
    explorer.offer("histogram")
    explorer.button("Time in view").click()
    histogram = explorer.figure("histogram")
    place, _ = histogram.find(lambda hit: hit["tip"].startswith("50% of"))
    histogram.canvas.click(position=place)
    page.get_by_label("Greatest rows").get_by_role("button").first.click()
    assert start <= int(explorer.state()["cursor"]["ts"]) < end


def test_step_to_the_stacks_at_both_ends_of_a_wait(explorer, page):
    explorer.item("bank-g1", "thread states").dblclick()
    threadmap = explorer.figure("threadmap")
    page.get_by_label("Threads: main, worker-*").fill("teller-*")
    page.keyboard.press("Enter")
    place, hit = threadmap.find(lambda hit: hit["subject"].get("state") == "blocked")
    threadmap.canvas.click(position=place)
    stacks = page.get_by_label("Stacks", exact=True)
    expect(stacks.get_by_label(hit["subject"]["thread"])).to_contain_text(
        re.compile("lock.*demo.Bank.post")
    )

    clicked = explorer.state()["cursor"]["ts"]
    start, end = explorer.value(
        f"SELECT ts, ts + dur FROM states WHERE feed = 'bank-g1' AND state = 'lock' "
        f"AND thread = '{hit['subject']['thread']}' AND {clicked} BETWEEN ts AND ts + dur - 1"
    )
    explorer.button("Start of state").click()
    expect(stacks).to_contain_text("From running to lock")
    expect(stacks.get_by_label("After")).to_contain_text("demo.Bank.post")
    assert explorer.state()["cursor"]["ts"] == start
    explorer.button("End of state").click()
    expect(stacks).to_contain_text("From lock to running")
    expect(stacks.get_by_label("Before")).to_contain_text("demo.Bank.post")
    assert explorer.state()["cursor"]["ts"] == end

    explorer.button("All threads").click()
    expect(stacks.get_by_role("article")).to_have_count(4)
    page.get_by_label("Stack mode").select_option("top")
    expect(stacks.get_by_role("listitem")).to_have_count(4)
    explorer.button("Only running").click()
    explorer.button("Query").click()
    explorer.button("Run").click()
    expect(page.get_by_role("row")).to_have_count(5)


def test_fold_a_loop_and_make_a_slice(explorer, page):
    explorer.item("orders", "calls").click()
    explorer.offer("execution")
    execution = explorer.figure("execution")
    near = range(50, 200, 5)
    place, _ = execution.find(is_call("Shop.open"), xs=near)
    execution.canvas.click(position=place, button="right")
    explorer.choose("Detect repetition in call")
    _, heading = execution.find(lambda hit: "A round takes" in hit["tip"], xs=[400])
    assert re.match(r"\d+ × ", heading["tip"])
    execution.canvas.click(position=place, button="right")
    explorer.choose("Undo repetition")

    place, _ = execution.find(is_call("Order.total"), xs=near, ys=range(70, 600, 3))
    execution.canvas.click(position=place, button="right")
    explorer.choose("Select method")
    assert execution.pixels(YELLOW)
    execution.canvas.click(position=place, button="right")
    explorer.choose("Make a slice…")
    page.get_by_label("Name", exact=True).fill("totals")
    page.keyboard.press("Enter")
    expect(explorer.item("views and tables", "totals")).to_be_visible()
    assert explorer.value("SELECT count(*), count(DISTINCT name) FROM totals") == ["31", "2"]
    execution.find(lambda hit: hit["subject"].get("name") == "totals", ys=[22])

    place, call = execution.find(is_call("Order.total"), xs=near, ys=range(70, 600, 3))
    execution.canvas.click(position=place)
    expect(page.get_by_label("Selection")).to_contain_text("self time")
    execution.canvas.click(position=place, button="right")
    explorer.choose("Narrow totals to selection…")
    page.keyboard.press("Enter")
    expect(explorer.item("views and tables", "totals_2")).to_be_visible()
    assert explorer.value("SELECT min(ts) FROM totals_2") == [call["subject"]["ts"]]

    execution.canvas.click(position=place, button="right")
    explorer.choose("Drill down to selection")
    start, end = explorer.figure("execution", 1).window()
    assert (str(start), str(end - start)) == (call["subject"]["ts"], call["subject"]["dur"])


def choose_runs(explorer, *runs):
    for run in runs:
        explorer.item(run, "counters", "load").click(modifiers=["Control"])


def test_see_an_interval_of_one_run_in_two_others(explorer):
    choose_runs(explorer, "run1", "run2", "run3")
    explorer.offer("runs")
    runs = explorer.figure("runs")
    # The plateau of run2 is from 2.75 s to 3.75 s.
    (start, end), (width, _) = runs.window(), runs.size()
    place, _ = runs.find(lambda hit: hit["tip"].startswith("run2"), xs=[100])
    x = lambda seconds: 22 + (width - 44) * (seconds * 1e9 - start) / (end - start)
    runs.drag((x(2.75), place["y"] + 20), (x(3.75), place["y"] + 20))
    shaded = runs.pixels(SHADED)
    for run, plateau in [("run1", 2.0), ("run2", 2.75), ("run3", 3.5)]:
        y = runs.find(lambda hit, run=run: hit["tip"].startswith(run), xs=[100])[0]["y"] + 30
        xs = [left for left, top in shaded if top == y]
        assert abs(min(xs) - x(plateau)) < 9 and abs(max(xs) - x(plateau + 1)) < 9, run


def test_mark_samples_in_the_matrix_and_both_series(explorer):
    choose_runs(explorer, "run1", "run3")
    explorer.offer("alignment")
    matrix = explorer.figure("alignment")
    place, _ = matrix.find(
        lambda hit: hit["tip"].startswith("run1") and "\n" not in hit["tip"], xs=[400]
    )
    assert not matrix.pixels(RED)
    marked = matrix.drag((400, place["y"] + 20), (500, place["y"] + 20)).pixels(RED)
    top = matrix.find(lambda hit: "cost" in hit["tip"], xs=[400])[0]["y"]
    regions = {(x < 100, y < top - 7) for x, y in marked}
    assert regions == {(False, True), (False, False), (True, False)}

    explorer.item("run1", "counters", "load").dblclick()
    assert explorer.figure("timeseries").pixels(PALE_YELLOW)


@pytest.fixture
def replaying(page, tine, tmp_path):
    """The explorer of a store of its own, with a live feed."""
    tine, trace = (
        [tine[0], "--store", tmp_path / "store"],
        CHECKOUT / "cli/demo/metronome.trace.zst",
    )
    with serving(tine) as url:
        explorer = Explorer(page, url)
        expect(page.get_by_text("There are no feeds yet")).to_be_visible()
        with subprocess.Popen(
            [*tine, "ingest", trace, "--feed", "running", "--replay", "0.03"]
        ) as replay:
            yield explorer
            page.goto("about:blank")
            replay.kill()


def test_follow_a_live_feed_pause_and_rewind(replaying, page):
    explorer = replaying
    expect(explorer.item("running")).to_contain_text("live")
    explorer.item("running", "calls").dblclick()
    timeline, live = explorer.figure("timeline"), explorer.button("Live")
    expect(live).to_have_attribute("aria-pressed", "true")
    start, end = timeline.window()
    assert end - start == 60e9

    timeline.canvas.hover(position={"x": 150, "y": 50})
    for _ in range(13):
        page.keyboard.press("+")
    live.click()
    seen, deadline = set(), time.monotonic() + 60
    while len(seen) < 4 and time.monotonic() < deadline:
        seen.add(timeline.window())
        page.wait_for_timeout(50)
    assert len(seen) == 4

    explorer.button("Pause").click()
    paused, latest = (
        timeline.settled().window(),
        "SELECT end_ts FROM feeds WHERE feed = 'running'",
    )
    while int(explorer.value(latest)[0]) < paused[1] + 10e6:
        page.wait_for_timeout(100)
    assert timeline.settled().window() == paused

    explorer.button("Rewind").click()
    assert timeline.settled().window() == (start, start + paused[1] - paused[0])
    live.click()
    assert timeline.settled().window()[1] > paused[1]
