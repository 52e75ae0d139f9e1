// The stacks of the threads at the cursor, and those at the ends of a state.

import { signal, untracked } from "@preact/signals";
import { useMemo } from "preact/hooks";
import { type Row, records } from "../api";
import { text, whole } from "../quote";
import { pan, windowOf } from "../state/clock";
import { selectedThreads } from "../state/selection";
import { type Cursor, cursor, hidden, only, panels, type ThreadId } from "../state/workspace";
import { duration, type Span, shareOf } from "../time";
import { edit } from "./Editor";
import { Trouble } from "./Trouble";
import { useAnswer } from "./useAnswer";

const MODES = { full: "Whole stacks", top: "Top frame", user: "Own functions" };
const mode = signal("full");
const isForAll = signal(false);
/** The cursor at which the user stepped to a change of state. */
const stepped = signal<string | null>(null);

/** No name of a frame holds this character. */
const PARTING = "\x1f";
const joined = (column: string): string => `array_to_string(${column}, chr(31)) AS ${column}`;

function Frames({ frames }: { frames: string | null | undefined }) {
  if (!frames) return <p class="muted">No stack.</p>;
  return (
    <ol class="frames">
      {frames.split(PARTING).map((frame) => (
        <li key={frame} title={frame}>
          {frame}
        </li>
      ))}
    </ol>
  );
}

function stepTo(at: Cursor, ts: bigint): void {
  const window = windowOf(at.axis);
  const share = window ? shareOf(window, ts) : 0.5;
  if (share < 0 || share > 1) pan(at.axis, share - 0.5);
  cursor.value = { ...at, ts: `${ts}` };
  stepped.value = `${ts}`;
}

function Change({ at, feed, feedlet }: { at: Cursor; feed: string; feedlet: string }) {
  const { answer, problem, isStale } = useAnswer(`SELECT state_before, state_after, ts_before, ts_after, change_ts,
  ${joined("frames_before")}, ${joined("frames_after")}
FROM stacks_around(${text(feed)}, ${whole(at.ts)}) WHERE feedlet = ${whole(feedlet)}`);
  const [row] = answer ? records(answer) : [];
  if (problem) return <Trouble problem={problem} />;
  if (!row?.change_ts) return <p class="muted">{answer ? "Its state never changes." : "Loading…"}</p>;
  const distance = (ts: string | null | undefined) =>
    ts ? `${duration(Math.abs(Number(BigInt(ts) - BigInt(row.change_ts ?? ts))))} ` : "";
  return (
    <section aria-label="Change of state" aria-busy={isStale}>
      <h4>
        From {row.state_before ?? "unknown"} to {row.state_after ?? "unknown"}
      </h4>
      <section aria-label="Before">
        <h5>{distance(row.ts_before)}before</h5>
        <Frames frames={row.frames_before} />
      </section>
      <section aria-label="After">
        <h5>{distance(row.ts_after)}after</h5>
        <Frames frames={row.frames_after} />
      </section>
    </section>
  );
}

function Thread({ row, at, feed, isAlone }: { row: Row; at: Cursor; feed: string; isAlone: boolean }) {
  const [start, length] = [BigInt(row.state_ts ?? at.ts), BigInt(row.state_dur ?? 0)];
  const isAtStart = `${start}` === at.ts && stepped.value === at.ts;
  const age = Number(row.stack_age ?? 0);
  const toStart = () => {
    // From a change, the way back leads through the state before it.
    if (isAtStart) cursor.value = { ...at, ts: `${start - 1n}` };
    else stepTo(at, start);
  };
  return (
    <article aria-label={row.thread ?? ""}>
      <h4>
        {row.thread} <span class={`state ${row.state_group}`}>{row.state}</span>
        {row.state_dur && <span class="muted"> for {duration(Number(length))}</span>}
      </h4>
      {isAlone && row.state_ts && (
        <div class="tools">
          <button type="button" onClick={toStart}>
            {isAtStart ? "State before" : "Start of state"}
          </button>
          <button type="button" onClick={() => stepTo(at, start + length)}>
            End of state
          </button>
        </div>
      )}
      {isAlone && stepped.value === at.ts && row.feedlet ? (
        <Change at={at} feed={feed} feedlet={row.feedlet} />
      ) : (
        <>
          <Frames frames={row.frames} />
          {age !== 0 && row.frames && mode.value !== "top" && (
            <p class="muted">
              Taken {duration(Math.abs(age))} {age > 0 ? "earlier" : "later"}.
            </p>
          )}
        </>
      )}
    </article>
  );
}

/** The threads that the thread maps show. */
function amongShown(feed: string, at: Cursor, window: Span | undefined): string[] {
  const among = (threads: ThreadId[]) =>
    `feedlet IN (${[-1, ...threads.filter((it) => it.feed === feed).map((it) => whole(it.feedlet ?? -1))].join(", ")})`;
  const map = panels.value.find((it) => it.axis === at.axis && it.kind === "threadmap");
  const { threads: patterns, only_running } = map?.options ?? {};
  const running = (window: Span) => `feedlet IN (
  SELECT feedlet FROM states WHERE feed = ${text(feed)} AND state_group = 'running'
    AND ts < ${window[1]} AND ts + dur > ${window[0]})`;
  const wanted = selectedThreads().length > 0 && !isForAll.value ? selectedThreads() : only.value;
  return [
    `NOT ${among(hidden.value)}`,
    ...(wanted.length > 0 ? [among(wanted)] : []),
    ...(patterns ? [`wildcard_match(thread, ${text(patterns)})`] : []),
    ...(only_running && window ? [running(window)] : []),
  ];
}

export function Stacks({ at, feed }: { at: Cursor; feed: string }) {
  // The time in view when the cursor was set, since panning should not ask again.
  const window = useMemo(() => untracked(() => windowOf(at.axis)), [at]);
  const from = `FROM stacks_at(${text(feed)}, ${whole(at.ts)}, mode => ${text(mode.value)})
WHERE ${amongShown(feed, at, window).join(" AND ")} ORDER BY thread`;
  const columns = `feedlet, thread, state, state_group, state_ts, state_dur, stack_age, ${joined("frames")}`;
  const { answer, problem, isStale } = useAnswer(`SELECT ${columns} ${from} LIMIT 200`);
  const rows = answer ? records(answer) : [];
  const setMode = (value: string) => {
    mode.value = value;
  };
  const toggleAll = () => {
    isForAll.value = !isForAll.value;
  };
  return (
    <section class="stacks" aria-label="Stacks" aria-busy={isStale}>
      <h3>Stacks at the cursor</h3>
      <div class="tools">
        <select aria-label="Stack mode" value={mode.value} onChange={(event) => setMode(event.currentTarget.value)}>
          {Object.entries(MODES).map(([value, label]) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
        </select>
        <button type="button" class="toggle" aria-pressed={isForAll.value} onClick={toggleAll}>
          All threads
        </button>
        <button type="button" title="Open its query in the editor" onClick={() => edit(`SELECT * ${from}`)}>
          Query
        </button>
      </div>
      {problem && <Trouble problem={problem} />}
      {answer && rows.length === 0 && <p class="muted">No thread has such a stack at this moment.</p>}
      {rows.map((row) => (
        <Thread key={row.feedlet} row={row} at={at} feed={feed} isAlone={rows.length === 1} />
      ))}
    </section>
  );
}
