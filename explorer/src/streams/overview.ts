// The figures that a feed opens with.

import { get } from "../api";
import type { Feed, Outline } from "../state/feeds";
import { open } from "../state/panels";
import { activeId } from "../state/workspace";
import { defaultFigure, namedStream, streamsOfFeed } from "./stream";

/** More counters than this say more in figures of their own. */
const MOST_COUNTERS = 4;

export async function openOverview(feed: Feed): Promise<void> {
  const streams = streamsOfFeed(feed);
  const leading = streams.filter(({ shape }) => ["states", "calls", "stacks"].includes(shape));
  const opened: string[] = [];
  const show = (figure: Parameters<typeof open>[0]) => {
    open(figure);
    opened.push(activeId.value);
    activeId.value = opened[0] ?? "";
  };
  for (const stream of leading) show({ ...defaultFigure(stream), inView: stream.shape === "stacks" });
  if (feed.rows.samples) {
    const names = (await get<Outline>("outline", { feed: feed.name })).names.samples ?? [];
    for (const name of names.slice(0, leading.length > 0 ? 1 : MOST_COUNTERS))
      show(defaultFigure(namedStream(feed, "samples", name)));
  }
  if (opened.length === 0 && streams[0]) show(defaultFigure(streams[0]));
}
