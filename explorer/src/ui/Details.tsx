// The pane on the right: what is selected, the rows behind a bar, and the stacks at the cursor.

import { records } from "../api";
import { clearPicks, goToRow, rowsBehind } from "../figure/picking";
import { feedNamed } from "../state/feeds";
import { callsOf, nameOf } from "../state/selection";
import { type Call, cursor, selection } from "../state/workspace";
import { duration } from "../time";
import { Stacks } from "./Stacks";
import { Trouble } from "./Trouble";
import { useAnswer } from "./useAnswer";

const MOST_LISTED = 12;

function CallFacts({ call }: { call: Call }) {
  const { answer, isStale } = useAnswer(`${callsOf([{ type: "call", ...call }], [])} LIMIT 1`);
  const [row] = answer && !isStale ? records(answer) : [];
  const facts = {
    thread: call.thread || row?.thread,
    class: call.class,
    object: call.object,
    category: row?.category,
    ts: call.ts,
    duration: duration(Number(call.dur)) + (row?.unfinished === "true" ? ", unfinished" : ""),
    "self time": row?.self_dur && duration(Number(row.self_dur)),
    id: row?.id,
    // Parsing it here would round large numbers.
    args: row?.args?.replaceAll(',"', ',\n "'),
  };
  return (
    <dl>
      {Object.entries(facts)
        .filter(([, value]) => value)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

function RowsBehind({ sql, axis }: { sql: string; axis: string }) {
  const { answer, problem } = useAnswer(sql);
  return (
    <section aria-label="Greatest rows">
      <h3>The greatest rows here</h3>
      {problem && <Trouble problem={problem} />}
      {answer &&
        records(answer).map((row, index) => (
          <button
            key={answer.rows[index]}
            type="button"
            class="row"
            disabled={!row.ts}
            title="Zoom to it"
            onClick={() => goToRow(row, axis)}
          >
            <span class="label">{row.name ?? row.thread ?? row.ts}</span>
            <span>{row.value ?? (row.dur && duration(Number(row.dur)))}</span>
          </button>
        ))}
    </section>
  );
}

export function Details() {
  const [subjects, at, behind] = [selection.value.filter((it) => it.type !== "range"), cursor.value, rowsBehind.value];
  const [first] = subjects;
  const isEmpty = !first && !at?.feed && !behind;
  return (
    <aside class="details" aria-label="Details">
      {isEmpty ? (
        <p class="muted">Click a call, a thread or a bar to see its details here.</p>
      ) : (
        <button type="button" class="clear" onClick={clearPicks}>
          Clear
        </button>
      )}
      {first && (
        <section aria-label="Selection">
          <h3>{subjects.length > 1 ? `${subjects.length} selected` : `Selected ${first.type}`}</h3>
          {subjects.slice(0, MOST_LISTED).map((subject) => (
            <h4 key={JSON.stringify(subject)}>{nameOf(subject)}</h4>
          ))}
          {subjects.length === 1 && first.type === "call" && <CallFacts call={first} />}
        </section>
      )}
      {behind && <RowsBehind {...behind} />}
      {at?.feed && feedNamed(at.feed) && <Stacks at={at} feed={at.feed} />}
    </aside>
  );
}
