// What a panel asks the server to draw.

import { identifier, subquery, text } from "../quote";
import { extent, windowOf } from "../state/clock";
import { feedsOf } from "../state/feeds";
import { hasTimeAxis, isAligned, isOfThreads } from "../state/panels";
import { selectedTimes } from "../state/selection";
import { isDark } from "../state/theme";
import { hidden, only, type Panel, panels, selection } from "../state/workspace";
import { clamp, writeSpan } from "../time";

const LEFT_MARGIN = 150;
const USUAL_COLUMN = 150;
const [LEAST_WIDTH, LEAST_HEIGHT, MOST_PIXELS] = [320, 200, 4000];

/** The query with the column that colours slices, if it has any. */
export function sqlOf({ sql, slices = [] }: Panel): string {
  if (slices.length === 0) return sql;
  const members = slices.map((name) => `SELECT feed, id, ${text(name)} AS slice FROM ${identifier(name)}`);
  return `SELECT * FROM ${subquery(sql)} calls LEFT JOIN (
  SELECT feed, id, max(slice) AS slice FROM (${members.join("\n    UNION ALL ")}) GROUP BY feed, id
) slices USING (feed, id)`;
}

/** How many of the page's pixels each of the scene's takes. */
export function scaleOf(panel: Panel, width: number): number {
  const most = Math.min(width / LEAST_WIDTH, panel.height / LEAST_HEIGHT);
  return panel.scaleText ? Math.max(Math.min(panel.magnify ?? 1, most), 0.5) : 1;
}

export function requestOf(panel: Panel, width: number) {
  const { id, kind, axis } = panel;
  const scale = scaleOf(panel, width);
  const window = hasTimeAxis(kind) || panel.inView ? windowOf(axis) : undefined;
  const size = {
    width: `${clamp(Math.floor(width / scale), LEAST_WIDTH, MOST_PIXELS)}`,
    height: `${clamp(Math.floor(panel.height / scale), 160, MOST_PIXELS)}`,
  };
  // A thread map has its summary on the right, and the figures around it line up with it.
  const isBesideMap = panels.value.some((it) => it.axis === axis && it.kind === "threadmap");
  const ofThreads = {
    firstThread: panel.firstThread ?? 0,
    scrollTo: panel.scrollTo,
    columnWidth: Math.round((USUAL_COLUMN * (panel.magnify ?? 1)) / scale),
    hidden: hidden.value,
    only: only.value,
    folds: panel.folds ?? [],
  };
  return {
    panel: id,
    kind,
    sql: sqlOf(panel),
    options: Object.entries({ ...(panel.slices?.length ? { color_by: "slice" } : {}), ...panel.options, ...size }),
    window: window && writeSpan(window),
    edition: `${feedsOf(panel.sql).map((feed) => feed.live || feed.span)}`,
    dark: isDark.value,
    view: {
      origin: isAligned(kind) ? undefined : extent(axis)?.[0].toString(),
      margins: hasTimeAxis(kind) && !isAligned(kind) ? [LEFT_MARGIN, isBesideMap ? 170 : 100] : undefined,
      selection: isAligned(kind) ? selectedTimes() : selection.value,
      ...(isOfThreads(kind) ? ofThreads : {}),
    },
  };
}

export type Request = ReturnType<typeof requestOf>;
