// Opens, changes and closes the figures of the workspace.

import { computed } from "@preact/signals";
import { clamp, type Span } from "../time";
import { extentOf, feedNamed, feedsOf, groups } from "./feeds";
import { activeId, type Kind, type Panel, panels } from "./workspace";

export const active = computed(() => panels.value.find((it) => it.id === activeId.value) ?? panels.value[0]);

const HEIGHTS: Partial<Record<Kind, number>> = {
  timeline: 460,
  threadmap: 340,
  execution: 620,
  alignment: 620,
  runs: 460,
  oscilloscope: 460,
  flamegraph: 380,
  timeseries: 240,
};

export const isAligned = (kind: Kind): boolean => kind === "alignment" || kind === "runs";
export const isOfCalls = (kind: Kind): boolean => kind === "timeline" || kind === "execution";
export const isOfThreads = (kind: Kind): boolean => isOfCalls(kind) || kind === "threadmap";
export const hasTimeAxis = (kind: Kind): boolean =>
  isOfThreads(kind) || isAligned(kind) || kind === "timeseries" || kind === "heatmap";

/** The feeds of a group share the axis that the first of their figures has. */
export function axisOfFeed(name: string): string {
  const group = feedNamed(name)?.group;
  return panels.value.find((panel) => feedNamed(panel.axis)?.group === group)?.axis ?? name;
}

/** The axis of the only group that was running at that time, if there is just one. */
export function axisAt([start, end]: Span): string | undefined {
  const running = [...groups.value.values()].filter((members) => {
    const all = extentOf(members);
    return all && all[0] <= end && start <= all[1];
  });
  const feed = running.length === 1 ? running[0]?.[0] : undefined;
  return feed && axisOfFeed(feed.name);
}

/** Loops stay unfolded until asked for. */
export const firstOptions = (kind: Kind): Panel["options"] => (kind === "execution" ? { fold: "false" } : {});

export type Wanted = Pick<Panel, "title" | "kind" | "sql"> & Partial<Panel>;

/** With `hasOwnTime`, it shows all of its rows, and does not move with the other figures. */
export function open(wanted: Wanted, hasOwnTime = false): void {
  // crypto.randomUUID needs a secure context, which --no-tls is not.
  const id = crypto.getRandomValues(new BigUint64Array(1)).join();
  const [first, ...others] = feedsOf(wanted.sql);
  const isOneClock = first && others.every((feed) => feed.group === first.group);
  const guessed = isOneClock ? axisOfFeed(first.name) : "";
  const axis = isAligned(wanted.kind) || hasOwnTime ? id : (wanted.axis ?? guessed);
  const panel = {
    id,
    height: HEIGHTS[wanted.kind] ?? 300,
    ...wanted,
    axis,
    options: { ...firstOptions(wanted.kind), ...wanted.options },
  };
  panels.value = [...panels.value, panel];
  activeId.value = id;
}

export function change(id: string, changes: Partial<Panel>): void {
  panels.value = panels.value.map((panel) => (panel.id === id ? { ...panel, ...changes } : panel));
}

export function resize({ id }: Panel, height: number): void {
  change(id, { height: clamp(Math.round(height), 200, 3000) });
}

/** Widens the columns of an execution view. */
export function widen({ id, magnify = 1 }: Panel, factor: number): void {
  change(id, { magnify: clamp(magnify * factor, 0.4, 12) });
}

/** An option with no value is left to the figure. */
export function setOptions(id: string, changes: Record<string, string | undefined>): void {
  const merged = Object.entries({ ...panels.value.find((panel) => panel.id === id)?.options, ...changes });
  change(id, { options: Object.fromEntries(merged.filter((entry): entry is [string, string] => !!entry[1])) });
}

export function close(id: string): void {
  panels.value = panels.value.filter((panel) => panel.id !== id);
}

export function move(id: string, by: 1 | -1): void {
  const from = panels.value.findIndex((panel) => panel.id === id);
  const moved = panels.value.slice(from, from + 1);
  panels.value = panels.value.toSpliced(from, 1).toSpliced(Math.max(from + by, 0), 0, ...moved);
}
