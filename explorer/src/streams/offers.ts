// The filters and figures that apply to some streams.

import { identifier, subquery, text, union } from "../quote";
import type { Wanted } from "../state/panels";
import { FIGURES, figureOf, type Shape, type Stream } from "./stream";

/** A label, and the value that is suggested. */
type Question = [label: string, suggestion: string];

export interface Filter {
  name: string;
  asks: Question[];
  /** The columns are those of the stream that it filters. */
  apply: (answers: string[], columns: string[]) => Stream;
  input: Stream;
}

/** A filter's name, the shape that it gives, its query, and what it must be told. */
type Recipe = [name: string, shape: Shape, sql: (answers: string[], columns: string[]) => string, ...asks: Question[]];

const isSpans = ({ shape }: Stream): boolean => ["calls", "intervals", "states"].includes(shape);
const number = (answer = ""): string => `${text(answer)}::double precision`;
const quoted = (answer = ""): string => text(answer);

function ofSamples({ sql, keys, label }: Stream): Recipe[] {
  const from = subquery(sql);
  const over = `OVER (${keys.length > 0 ? `PARTITION BY ${keys.join(", ")} ` : ""}ORDER BY ts)`;
  const by = keys.length > 0 ? `, by => (${keys.join(", ")})` : "";
  const named = (note: string) =>
    [
      ...keys.filter((key) => key !== "name"),
      `${keys.includes("name") ? "name" : text(label)} || ${text(`, ${note}`)} AS name`,
    ].join(", ");
  const curve = (value: string, note: string) => `SELECT ts, ${value} ${over} AS value, ${named(note)}\nFROM ${from}`;
  return [
    ["Derivative", "samples", () => curve("derivative(value)", "per second")],
    ["Integral", "samples", () => curve("integral(value)", "integral")],
    ["Running total", "samples", () => curve("sum(value)", "total")],
    [
      "Convolve",
      "samples",
      ([width, kernel]) => curve(`convolve(value, ${quoted(width)}, ${quoted(kernel)})`, `over ${width}`),
      ["Width", "10ms"],
      ["Kernel: box, triangle, gaussian or exponential", "box"],
    ],
    [
      "Resample",
      "samples",
      ([step]) => `SELECT ts, value, ${named(`every ${step}`)}\nFROM resample(${from}, ${quoted(step)}${by})`,
      ["Step", "10ms"],
    ],
    [
      "While in range",
      "intervals",
      ([low, high]) =>
        `SELECT ts, dur, ${named("in range")}\nFROM to_intervals(${from}${by}) WHERE value BETWEEN ${number(low)} AND ${number(high)}`,
      ["From", "0"],
      ["To", "1"],
    ],
  ];
}

function ofSpans({ sql, keys, label }: Stream): Recipe[] {
  const from = subquery(sql);
  const [feed, by] = keys.includes("feed") ? ["feed, ", ", by => feed"] : ["", ""];
  const made = (columns: string, note: string, source: string) =>
    `SELECT ${feed}${columns}, ${text(`${label}, ${note}`)} AS name\nFROM ${source}`;
  return [
    ["Durations", "samples", () => made("ts, dur::double precision AS value, 'ns' AS unit", "duration", from)],
    ["Union", "intervals", () => made("ts, dur", "union", `interval_union(${from}${by})`)],
    ["Gaps", "intervals", () => made("ts, dur", "gaps", `interval_gaps(${from}${by})`)],
    ["Concurrency", "samples", () => made("ts, value", "open at once", `concurrency(${from}${by})`)],
    [
      "Utilization",
      "samples",
      ([width]) => made("ts, value", "utilization", `utilization(${from}, ${quoted(width)}${by})`),
      ["Width", "10ms"],
    ],
    [
      "Lateness",
      "samples",
      ([period]) =>
        made(
          "ts, lateness::double precision AS value, 'ns' AS unit",
          "lateness",
          `periods(${from}, ${quoted(period)}${by})`,
        ),
      ["Period", "1ms"],
    ],
  ];
}

function ofOne(stream: Stream): Recipe[] {
  const { shape, sql, label } = stream;
  const from = subquery(sql);
  const recipes: Recipe[] = [
    [
      "Select",
      shape,
      ([condition]) => `SELECT * FROM ${from}\nWHERE ${condition}`,
      ["Condition", isSpans(stream) ? "dur > '1ms'" : "true"],
    ],
  ];
  if (shape === "samples") recipes.push(...ofSamples(stream));
  if (isSpans(stream)) recipes.push(...ofSpans(stream));
  if (shape === "events") {
    recipes.push([
      "Running count",
      "samples",
      () =>
        `SELECT ts, (count(*) OVER (ORDER BY ts))::double precision AS value, ${text(`${label}, count`)} AS name\nFROM ${from}`,
    ]);
  }
  if (shape !== "rows") {
    const shifted =
      (by = "") =>
      (column: string) =>
        column === "ts" ? `ts + INTERVAL ${text(by)} AS ts` : identifier(column);
    const kept = (columns: string[]) => columns.filter((column) => column !== "time");
    recipes.push([
      "Shift",
      shape,
      ([by], columns) => `SELECT ${kept(columns).map(shifted(by)).join(", ")}\nFROM ${from}`,
      ["By", "5 ms"],
    ]);
  }
  return recipes;
}

function ofTwo(a: Stream, b: Stream): Recipe[] {
  const both = `${subquery(a.sql)},\n  ${subquery(b.sql)}`;
  const name = (joint: string) => `${text(`${a.label} ${joint} ${b.label}`)} AS name`;
  const recipes: Recipe[] = [];
  if (isSpans(b) && a.shape !== "rows")
    recipes.push([`Snip out ${b.label}`, a.shape, () => `SELECT * FROM snip(${both})`]);
  if (isSpans(a) && isSpans(b)) {
    recipes.push(["Intersect", "intervals", () => `SELECT ts, dur, ${name("and")}\nFROM interval_join(${both})`]);
    recipes.push([
      `Subtract ${b.label}`,
      "intervals",
      () => `SELECT ts, dur, ${name("without")}\nFROM interval_subtract(${both})`,
    ]);
  }
  if (a.shape === "samples" && b.shape === "samples") {
    recipes.push([
      "Difference",
      "samples",
      () => `SELECT ts, value - value_b AS value, ${name("less")}\nFROM asof_join(${both})`,
    ]);
  }
  return recipes;
}

export function filtersFor(streams: Stream[]): Filter[] {
  const [a, b] = streams;
  if (!a || streams.length > 2) return [];
  const [first, second] = b && isSpans(a) && !isSpans(b) ? [b, a] : [a, b];
  return (second ? ofTwo(first, second) : ofOne(first)).map(([name, shape, sql, ...asks]) => ({
    name,
    asks,
    input: first,
    apply: (answers, columns) => ({
      label: `${first.label}, ${name.toLowerCase()}`,
      shape,
      sql: sql(answers, columns),
      keys: [],
    }),
  }));
}

export function figuresFor(streams: Stream[]): [name: string, figure: Wanted][] {
  const [a, b] = streams;
  if (!a) return [];
  const kinds = FIGURES[a.shape].filter((kind) => streams.every((stream) => FIGURES[stream.shape].includes(kind)));
  const offers = kinds.map((kind): [string, Wanted] => [kind, figureOf(streams, kind)]);
  const title = [...new Set(streams.map((stream) => stream.label))].join(" and ");
  if (b && streams.every((stream) => stream.shape === "samples")) {
    const sql = union(streams.map((stream) => stream.sql));
    if (streams.length === 2) offers.push(["alignment", { title, kind: "alignment", sql }]);
    offers.push(["runs", { title, kind: "runs", sql }]);
  }
  if (b && streams.length === 2 && a.shape === b.shape && ["calls", "stacks"].includes(a.shape)) {
    const sql = `SELECT * FROM compare(${subquery(a.sql)},\n  ${subquery(b.sql)})`;
    offers.push(
      ["differences", { title, kind: "table", sql }],
      ["differential flame graph", { title, kind: "flamegraph", sql }],
    );
  }
  if (!b && a.shape === "calls") {
    for (const analysis of ["call_tree", "method_histogram", "class_histogram", "repetitions"]) {
      const order = analysis.endsWith("histogram") ? "self_dur" : "dur";
      const sql = `SELECT * FROM ${analysis}(${subquery(a.sql)}) ORDER BY ${order} DESC`;
      offers.push([
        analysis.replace("_", " "),
        { title: `${a.label}, ${analysis.replace("_", " ")}`, kind: "table", sql },
      ]);
    }
  }
  return offers;
}
