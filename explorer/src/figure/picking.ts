// What a click or a dragged rectangle in a figure does.

import { signal } from "@preact/signals";
import { columnsOf, post, query, type Row, records } from "../api";
import { identifier, subquery, text, whole } from "../quote";
import { reveal, show, windowOf } from "../state/clock";
import { feedNamed, feedsOf } from "../state/feeds";
import { axisOfFeed, change, isAligned, isOfThreads, widen } from "../state/panels";
import { onThread, select, threadOf } from "../state/selection";
import { cursor, type Panel, panels, type Subject } from "../state/workspace";
import { clamp, greatest, least, ordered, type Span, spanOf, timeAt } from "../time";
import { sqlOf } from "./request";
import { axisAt, contains, leadingAxis, type Point, type Scene, shareAlong, type TimeAxis } from "./scene";

export interface Hit {
  tip: string;
  outline: Point[];
  subject: Subject | null;
}

/** The rows behind the bar of a histogram that was clicked. */
export const rowsBehind = signal<{ sql: string; axis: string } | null>(null);

export function clearPicks(): void {
  select([]);
  cursor.value = rowsBehind.value = null;
}

export async function hitAt(panel: Panel, at: Point): Promise<Hit | null> {
  return (await post("hit", { panel: panel.id, at })).json();
}

const timeOn = (axis: TimeAxis, point: Point): bigint => timeAt(axis.span, clamp(shareAlong(axis, point), 0, 1));
const between = (axis: TimeAxis, a: Point, b: Point): Span => ordered(timeOn(axis, a), timeOn(axis, b));

/** Shows a row's time on the axis of its feed. */
export function goToRow(row: Row, axis: string): void {
  if (!row.ts || !/^-?\d+$/.test(row.ts)) return;
  const [start, dur] = [BigInt(row.ts), BigInt(/^\d+$/.exec(row.dur ?? "")?.[0] ?? 0)];
  const own = row.feed ? axisOfFeed(row.feed) : axis;
  reveal(own, [start, start + dur]);
  cursor.value = { axis: own, ts: row.ts };
  if (dur > 0n && row.name) {
    const thread = {
      feed: row.feed ?? "",
      feedlet: row.feedlet ? Number(row.feedlet) : null,
      thread: row.thread ?? "",
    };
    for (const { id, kind, axis } of panels.value)
      if (axis === own && isOfThreads(kind)) change(id, { scrollTo: thread });
    select([{ type: "call", ...thread, ts: row.ts, dur: `${dur}`, name: row.name, class: "", object: null }]);
  }
}

async function rowsInRange(panel: Panel, { column, low, high }: Extract<Subject, { type: "range" }>): Promise<string> {
  const [name, bound] = [identifier(column), (value: number) => `${text(`${value}`)}::double precision`];
  const tests = [`${name} >= ${bound(low)}`, ...(high === null ? [] : [`${name} < ${bound(high)}`])];
  const window = panel.inView ? windowOf(panel.axis) : undefined;
  const columns = window ? await columnsOf(sqlOf(panel)) : [];
  if (window && columns.includes("ts")) {
    tests.push(`ts < ${window[1]}`, `ts${columns.includes("dur") ? " + coalesce(dur, 0)" : ""} >= ${window[0]}`);
  }
  return `SELECT * FROM ${subquery(sqlOf(panel))}\nWHERE ${tests.join(" AND ")} ORDER BY ${name} DESC LIMIT 20`;
}

/** A pixel holds several states. This is the moment nearest to `ts` that is in the one clicked. */
async function momentIn(subject: Extract<Subject, { type: "state" }>, ts: bigint): Promise<bigint> {
  if (!subject.state) return ts;
  const [state, reach] = [text(subject.state), BigInt(subject.to) - BigInt(subject.from)];
  const [found] = records(
    await query(`SELECT ts, dur FROM states
WHERE ${onThread(subject)} AND (state = ${state} OR state_group = ${state})
  AND ts <= ${whole(subject.to)} + ${reach} AND ts + dur >= ${whole(subject.from)} - ${reach}
ORDER BY greatest(ts - (${ts}), (${ts}) - ts - dur + 1, 0) LIMIT 1`),
  );
  if (!found?.ts || !found.dur) return ts;
  const start = BigInt(found.ts);
  return greatest(start, least(ts, start + BigInt(found.dur) - 1n));
}

/** Selects a time of one run, or with a block of the matrix a time of both. */
function selectTime(panel: Panel, scene: Scene, from: Point, to: Point): void {
  const axis = axisAt(scene, from);
  const isBlock = panel.kind === "alignment" && axis && contains(axis.area, from) && from !== to;
  const timeOf = (axis: TimeAxis): Subject => {
    const [run, [start, end]] = [axis.run ?? "", between(axis, from, to)];
    // Runs are feeds, or else series of one feed.
    const [first, other] = feedsOf(panel.sql);
    const feed = feedNamed(run) ?? (other ? undefined : first);
    return { type: "time", run, feed: feed?.name ?? "", ts: `${start}`, dur: `${end - start}` };
  };
  select((isBlock ? scene.axes : axis ? [axis] : []).map(timeOf));
}

export async function click(panel: Panel, scene: Scene, point: Point, adds: boolean): Promise<void> {
  if (isAligned(panel.kind)) return selectTime(panel, scene, point, point);
  const subject = (await hitAt(panel, point))?.subject;
  const axis = scene.axes.find((axis) => contains(axis.area, point));
  if (axis) {
    const ts = timeOn(axis, point);
    const feed = subject?.type === "state" ? subject.feed || feedsOf(panel.sql)[0]?.name : undefined;
    const moment = subject?.type === "state" ? await momentIn(subject, ts) : ts;
    cursor.value = { axis: panel.axis, ts: `${moment}`, ...(feed ? { feed } : {}) };
  }
  rowsBehind.value = subject?.type === "range" ? { sql: await rowsInRange(panel, subject), axis: panel.axis } : null;
  select(subject ? [subject.type === "state" ? { type: "thread", ...threadOf(subject) } : subject] : [], adds);
}

export async function doubleClick(panel: Panel, point: Point): Promise<void> {
  const subject = (await hitAt(panel, point))?.subject;
  if (subject?.type === "call") reveal(panel.axis, spanOf(subject));
  if (subject?.type === "range") goToRow(records(await query(await rowsInRange(panel, subject)))[0] ?? {}, panel.axis);
}

export async function selectRectangle(panel: Panel, scene: Scene, at: Point, to: Point, adds: boolean): Promise<void> {
  if (isAligned(panel.kind)) return selectTime(panel, scene, at, to);
  select(await (await post("hit", { panel: panel.id, at, to })).json(), adds);
}

export function zoomToRectangle(panel: Panel, scene: Scene, from: Point, to: Point): void {
  const axis = leadingAxis(scene);
  if (!axis) return;
  show(panel.axis, between(axis, from, to));
  if (axis.vertical && scene.scroll) {
    const [left, , right] = axis.area;
    const { first, shown } = scene.scroll;
    const [low, high] = [from[0], to[0]]
      .map((x) => clamp(Math.floor(((x - left) / (right - left)) * shown), 0, shown - 1))
      .sort((a, b) => a - b) as [number, number];
    change(panel.id, { firstThread: first + low });
    widen(panel, shown / (high - low + 1));
  }
}
