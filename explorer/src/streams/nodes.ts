// The tree of groups, feeds, feedlets and streams. A feed's parts are fetched when first wanted.

import { signal } from "@preact/signals";
import { get } from "../api";
import { catalog, type Feed, groups, type Outline } from "../state/feeds";
import { reportFailure } from "../state/notices";
import { open, type Wanted } from "../state/panels";
import { duration, length, parseSpan } from "../time";
import { openOverview } from "./overview";
import {
  derived,
  namedStream,
  type Stream,
  stacksOfKind,
  streamOfRelation,
  streamsOfFeed,
  streamsOfFeedlet,
} from "./stream";

export interface TreeNode {
  id: string;
  label: string;
  note?: string;
  stream?: Stream;
  /** What a double click does, in place of the stream's first figure. */
  open?: () => unknown;
  /** One click opens it. */
  isFigure?: boolean;
  isOpenAtFirst?: boolean;
  /** Null while they are being fetched. */
  children?: () => TreeNode[] | null;
}

type Predefined = Omit<Wanted, "options"> & { options: [string, string | null][] };

const fetched = signal<Record<string, unknown>>({});
const asked = new Map<string, string>();
/** How often a live feed's threads and names are fetched again. */
const LIVE_MS = 3000;

function lazily<T>(route: "outline" | "predefined", feed: Feed): T | undefined {
  const key = `${route} ${feed.name}`;
  const stamp = feed.live ? `${route === "outline" && Math.floor(Date.now() / LIVE_MS)}` : JSON.stringify(feed);
  if (asked.get(key) !== stamp) {
    asked.set(key, stamp);
    get<T>(route, { feed: feed.name }).then((found) => {
      fetched.value = { ...fetched.value, [key]: found };
    }, reportFailure);
  }
  return fetched.value[key] as T | undefined;
}

const count = (number = 0): string => number.toLocaleString("en", { notation: "compact" });
const leaf = (stream: Stream, label = stream.label): TreeNode => ({ id: stream.sql, label, stream });
const tail = (stream: Stream): string => stream.label.slice(stream.label.lastIndexOf(": ") + 2);

function feedletNodes(feed: Feed, { feedlets }: Outline): TreeNode[] {
  const nodes = feedlets.map(({ name, kind, process, tables }, index): TreeNode => {
    const streams = streamsOfFeedlet(feed, index, name, tables);
    const main = streams.find((stream) => stream.shape === "calls") ?? streams[0];
    return {
      id: `${feed.name} feedlet ${index}`,
      label: name,
      note: process ?? kind,
      ...(main ? { stream: main } : {}),
      ...(streams.length > 1 ? { children: () => streams.map((stream) => leaf(stream, tail(stream))) } : {}),
    };
  });
  return nodes.filter((node) => node.stream);
}

function figureNodes(feed: Feed): TreeNode[] | null {
  const nodes = lazily<Predefined[]>("predefined", feed)?.map(({ options, ...figure }): TreeNode => {
    const own = Object.fromEntries(options.map(([name, value]) => [name, value ?? "true"]));
    const show = () => open({ ...figure, title: `${feed.name}: ${figure.title}`, options: own, height: 340 });
    return { id: `${figure.kind} ${figure.sql}`, label: figure.title, note: figure.kind, isFigure: true, open: show };
  });
  return nodes ?? null;
}

function feedNode(feed: Feed, isOpenAtFirst: boolean): TreeNode {
  const streams = streamsOfFeed(feed);
  const main = streams.find((stream) => stream.shape === "calls") ?? streams[0];
  const children = (): TreeNode[] | null => {
    const outline = lazily<Outline>("outline", feed);
    if (!outline) return null;
    const ofTable = (stream: Stream): TreeNode => {
      const table = stream.shape === "calls" ? "intervals" : stream.shape;
      const node = { ...leaf(stream, tail(stream)), note: count(feed.rows[table as "intervals"]) };
      if (table === "stacks")
        return { ...node, children: () => ["cpu", "wait"].map((kind) => leaf(stacksOfKind(feed, kind), kind)) };
      if (table !== "intervals" && table !== "samples" && table !== "events") return node;
      return {
        ...node,
        children: () => (outline.names[table] ?? []).toSorted().map((name) => leaf(namedStream(feed, table, name))),
      };
    };
    const feedlets = feedletNodes(feed, outline);
    return [
      ...streams.map(ofTable),
      { id: `${feed.name} feedlets`, label: "feedlets", note: count(feedlets.length), children: () => feedlets },
      {
        id: `${feed.name} figures`,
        label: "predefined figures",
        isOpenAtFirst: true,
        children: () => figureNodes(feed),
      },
    ];
  };
  const note = feed.live ? "live" : feed.span ? duration(length(parseSpan(feed.span))) : "empty";
  return {
    id: `feed ${feed.name}`,
    label: feed.name,
    note,
    isOpenAtFirst,
    children,
    open: () => openOverview(feed),
    ...(main ? { stream: main } : {}),
  };
}

export function roots(): TreeNode[] {
  const all = [...groups.value];
  const nodes = all.map(([group, members]): TreeNode => {
    const [first] = members;
    if (first && members.length === 1) return feedNode(first, all.length === 1);
    return {
      id: `group ${group}`,
      label: group,
      note: `group of ${members.length}`,
      isOpenAtFirst: true,
      children: () => members.map((feed) => feedNode(feed, false)),
    };
  });
  const views = catalog.value.relations.filter((relation) => !relation.builtIn).map(streamOfRelation);
  for (const [label, streams] of [
    ["derived streams", derived.value],
    ["views and tables", views],
  ] as const) {
    if (streams.length > 0)
      nodes.push({ id: label, label, isOpenAtFirst: true, children: () => streams.map((stream) => leaf(stream)) });
  }
  return nodes;
}
