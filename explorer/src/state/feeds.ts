// What the store holds, kept up to date.

import { batch, computed, signal } from "@preact/signals";
import { get, type Problem, problemOf } from "../api";
import { text } from "../quote";
import { greatest, least, parseSpan, type Span, type TextSpan } from "../time";
import type { Kind } from "./workspace";

export type Table = "intervals" | "samples" | "events" | "states" | "stacks" | "flows";

export interface Feed {
  name: string;
  group: string;
  format: string;
  span: TextSpan | null;
  live: boolean;
  rows: Partial<Record<Table, number>>;
}

export interface Outline {
  feedlets: { name: string; kind: string; process: string | null; tables: Table[] }[];
  names: Partial<Record<Table, string[]>>;
}

export interface Relation {
  name: string;
  columns: string[];
  builtIn: boolean;
}

export const feeds = signal<Feed[] | null>(null);
const version = signal<number | null>(null);
export const unreachable = signal<Problem | null>(null);
export const catalog = signal<{ relations: Relation[]; words: string[]; kinds: Kind[] }>({
  relations: [],
  words: [],
  kinds: [],
});

export const allKinds = (): Kind[] => [...catalog.value.kinds, "table"];
export const groups = computed(() => Map.groupBy(feeds.value ?? [], (feed) => feed.group));

const POLL_MS = { live: 200, still: 1000 };
/** A live feed changes the store several times a second, and seldom its views. */
const CATALOG_MS = 5000;
let catalogRead = -Infinity;

export async function refreshCatalog(): Promise<void> {
  catalogRead = performance.now();
  catalog.value = await get("catalog");
}

export async function refreshFeeds(): Promise<void> {
  const known: Record<string, string> = version.value === null ? {} : { version: `${version.value}` };
  const found = await get<{ version: number; feeds: Feed[] | null }>("feeds", known);
  if (found.feeds === null || found.version < (version.value ?? 0)) return;
  batch(() => {
    feeds.value = found.feeds;
    version.value = found.version;
  });
}

export async function watchFeeds(): Promise<never> {
  let catalogVersion = null;
  for (;;) {
    const isLive = feeds.value?.some((feed) => feed.live);
    try {
      await refreshFeeds();
      if (catalogVersion !== version.value && (!isLive || performance.now() - catalogRead > CATALOG_MS)) {
        catalogVersion = version.value;
        await refreshCatalog();
      }
      unreachable.value = null;
    } catch (error) {
      unreachable.value = problemOf(error);
    }
    await new Promise((wake) => setTimeout(wake, isLive && !document.hidden ? POLL_MS.live : POLL_MS.still));
  }
}

export function feedNamed(name: string | undefined): Feed | undefined {
  return feeds.value?.find((feed) => feed.name === name);
}

/** The feeds that a query names, or else the store's only one. */
export function feedsOf(sql: string): Feed[] {
  const all = feeds.value ?? [];
  return all.length === 1 ? all : all.filter((feed) => sql.includes(text(feed.name)));
}

/** Changes when a query's rows may have. */
export function stampOf(sql: string): string {
  const named = feedsOf(sql);
  const readsViews = catalog.value.relations.some((it) => !it.builtIn && sql.includes(it.name));
  return named.length > 0 && !readsViews ? JSON.stringify(named) : `${version.value}`;
}

/** An axis is named after a feed, and is that of the feed's group. */
export function feedsOnAxis(axis: string): Feed[] {
  return groups.value.get(feedNamed(axis)?.group ?? "") ?? [];
}

export function extentOf(members: Feed[]): Span | undefined {
  const spans = members.flatMap((feed) => (feed.span ? [parseSpan(feed.span)] : []));
  if (spans.length === 0) return undefined;
  const [start, end] = spans.reduce((a, b) => [least(a[0], b[0]), greatest(a[1], b[1])]);
  return [start, greatest(end, start + 1n)];
}
