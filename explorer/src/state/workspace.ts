// Everything that the URL restores.

import { effect, signal } from "@preact/signals";
import type { TextSpan } from "../time";

/** A plug-in's kind is any other text, and is treated as a pie is. */
export type Kind =
  | "timeline"
  | "threadmap"
  | "execution"
  | "timeseries"
  | "histogram"
  | "flamegraph"
  | "heatmap"
  | "oscilloscope"
  | "pie"
  | "alignment"
  | "runs"
  | "table";

export interface ThreadId {
  feed: string;
  feedlet: number | null;
  thread: string;
}

export interface Call extends ThreadId {
  ts: string;
  dur: string;
  name: string;
  class: string;
  object: string | null;
}

export type Subject =
  | ({ type: "call" } & Call)
  | ({ type: "thread" } & ThreadId)
  | { type: "method" | "series"; name: string }
  | { type: "object"; class: string; object: string }
  | { type: "time"; run: string; feed: string; ts: string; dur: string }
  | { type: "range"; column: string; low: number; high: number | null }
  | ({ type: "state"; state: string | null; from: string; to: string } & ThreadId);

export interface Panel {
  id: string;
  title: string;
  kind: Kind;
  sql: string;
  options: Record<string, string>;
  /** Figures with the same one share their time. Empty until it is known. */
  axis: string;
  height: number;
  /** For a figure with no time axis: whether it counts only the time in view. */
  inView?: boolean;
  firstThread?: number;
  /** Until a picture tells where this thread is. */
  scrollTo?: ThreadId | undefined;
  folds?: Call[];
  slices?: string[];
  /** How far an execution view is zoomed in across. */
  magnify?: number;
  keepAspect?: boolean;
  scaleText?: boolean;
}

/** The time in view. If it follows a live feed, only its length counts. */
export interface Viewport {
  span: TextSpan;
  follows?: boolean;
}

export interface Cursor {
  axis: string;
  ts: string;
  /** Whose stacks to show. */
  feed?: string;
}

export const panels = signal<Panel[]>([]);
export const activeId = signal("");
export const viewports = signal<Record<string, Viewport>>({});
export const cursor = signal<Cursor | null>(null);
export const marks = signal<{ axis: string; span: TextSpan }[]>([]);
export const selection = signal<Subject[]>([]);
export const hidden = signal<ThreadId[]>([]);
export const only = signal<ThreadId[]>([]);

const saved = { panels, activeId, viewports, cursor, marks, selection, hidden, only };
/** Browsers refuse a page that rewrites its URL many times a second. */
const SAVE_DELAY_MS = 400;

function restore(url: string): boolean {
  const { hash } = new URL(url);
  if (hash.length < 2) return false;
  const state = JSON.parse(decodeURIComponent(hash.slice(1)));
  for (const [name, field] of Object.entries(saved)) field.value = state[name] ?? field.value;
  return true;
}

/** Tells whether the URL held a view. */
export function keepInUrl(onDamage: () => void): boolean {
  const tryRestore = (url: string) => {
    try {
      return restore(url);
    } catch {
      onDamage();
      return false;
    }
  };
  const wasRestored = tryRestore(location.href);
  // A save that was due may have overwritten the new URL by now.
  addEventListener("hashchange", ({ newURL }) => tryRestore(newURL));
  let latest = {};
  let isDue = false;
  effect(() => {
    latest = Object.fromEntries(Object.entries(saved).map(([name, field]) => [name, field.value]));
    if (isDue) return;
    isDue = true;
    setTimeout(() => {
      isDue = false;
      history.replaceState(null, "", `#${encodeURIComponent(JSON.stringify(latest))}`);
    }, SAVE_DELAY_MS);
  });
  return wasRestored;
}
