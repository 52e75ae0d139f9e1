// A stream is a query with a shape, which decides the filters and figures that apply to it.

import { signal } from "@preact/signals";
import { identifier, text, union } from "../quote";
import type { Feed, Relation, Table } from "../state/feeds";
import type { Wanted } from "../state/panels";
import type { Kind } from "../state/workspace";

export type Shape = "calls" | "intervals" | "samples" | "events" | "states" | "stacks" | "rows";

export interface Stream {
  label: string;
  shape: Shape;
  sql: string;
  /** Those of `feed`, `feedlet` and `name` that it has. */
  keys: string[];
  /** What some figures draw, where that is more than the stream. */
  drawn?: Partial<Record<Kind, string>>;
}

/** What filters have made. A view keeps one for good. */
export const derived = signal<Stream[]>([]);
export const DRAG_TYPE = "application/x-tine-stream";

const KEYS = ["feed", "feedlet", "name"];

const BASE: [Table, Shape, string][] = [
  ["states", "states", "thread states"],
  ["intervals", "calls", "calls"],
  ["samples", "samples", "counters"],
  ["stacks", "stacks", "stacks"],
  ["events", "events", "events"],
];

export const FIGURES: Record<Shape, Kind[]> = {
  calls: ["timeline", "execution", "flamegraph", "histogram", "heatmap", "pie", "table"],
  intervals: ["timeseries", "histogram", "oscilloscope", "heatmap", "pie", "timeline", "table"],
  samples: ["timeseries", "histogram", "heatmap", "table"],
  events: ["timeseries", "heatmap", "oscilloscope", "pie", "table"],
  states: ["threadmap", "table"],
  stacks: ["flamegraph", "table"],
  rows: ["table", "histogram", "pie"],
};

export function figureOf(streams: Stream[], kind: Kind): Wanted {
  const sqlOf = (stream: Stream) => stream.drawn?.[kind] ?? stream.sql;
  return { title: streams.map((stream) => stream.label).join(" + "), kind, sql: union(streams.map(sqlOf)) };
}

export const defaultFigure = (stream: Stream): Wanted => figureOf([stream], FIGURES[stream.shape][0] ?? "table");

const rowsOf = (feed: Feed, table: Table): string => `SELECT * FROM ${table} WHERE feed = ${text(feed.name)}`;

/** Stacks of different kinds weigh different things, so a flame graph shows one. */
const usualKind = (feed: Feed): string =>
  `(\n  SELECT kind FROM stacks WHERE feed = ${text(feed.name)}\n  GROUP BY kind ORDER BY kind = 'cpu' DESC, count(*) DESC LIMIT 1)`;

export function stacksOfKind(feed: Feed, kind: string): Stream {
  return {
    label: `${feed.name}: ${kind} stacks`,
    shape: "stacks",
    sql: `${rowsOf(feed, "stacks")} AND kind = ${text(kind)}`,
    keys: KEYS,
  };
}

/** One for each table in which the feed has rows. */
export function streamsOfFeed(feed: Feed): Stream[] {
  const together = (...tables: Table[]) =>
    tables
      .filter((table) => feed.rows[table])
      .map((table) => rowsOf(feed, table))
      .join("\nUNION ALL BY NAME ");
  const drawn: Partial<Record<Table, Stream["drawn"]>> = {
    stacks: { flamegraph: `${rowsOf(feed, "stacks")} AND kind = ${usualKind(feed)}` },
    states: { threadmap: `SELECT * FROM thread_states(${text(feed.name)})` },
    intervals: { timeline: together("intervals", "events", "flows"), execution: together("intervals", "events") },
  };
  return BASE.filter(([table]) => feed.rows[table]).map(([table, shape, label]) => ({
    label: `${feed.name}: ${label}`,
    shape,
    sql: rowsOf(feed, table),
    keys: KEYS,
    drawn: drawn[table],
  }));
}

export function streamsOfFeedlet(feed: Feed, feedlet: number, name: string, tables: Table[]): Stream[] {
  return BASE.filter(([table]) => tables.includes(table)).map(([table, shape, label]) => ({
    label: `${name}: ${label}`,
    shape,
    sql: `${rowsOf(feed, table)} AND feedlet = ${feedlet}`,
    keys: KEYS,
  }));
}

export function namedStream(feed: Feed, table: "intervals" | "samples" | "events", name: string): Stream {
  return { label: name, shape: table, sql: `${rowsOf(feed, table)} AND name = ${text(name)}`, keys: KEYS };
}

export function streamOf(label: string, sql: string, columns: string[]): Stream {
  const has = (...names: string[]) => names.every((name) => columns.includes(name));
  const shapes: [Shape, boolean][] = [
    ["stacks", has("frames")],
    ["states", has("ts", "dur", "state")],
    ["calls", has("ts", "dur", "name", "feedlet", "id")],
    ["samples", has("ts", "value")],
    ["intervals", has("ts", "dur")],
    ["events", has("ts")],
  ];
  return { label, sql, shape: shapes.find(([, fits]) => fits)?.[0] ?? "rows", keys: KEYS.filter((key) => has(key)) };
}

export function streamOfRelation({ name, columns }: Relation): Stream {
  return streamOf(name, `SELECT * FROM ${identifier(name)}`, columns);
}
