// A result's rows. Choosing one shows its time, or selects its method or class.

import { type Answer, type Row, records } from "../api";
import { goToRow } from "../figure/picking";
import { select } from "../state/selection";
import { selection } from "../state/workspace";
import { duration } from "../time";
import { Trouble } from "./Trouble";
import { useAnswer } from "./useAnswer";

const isDuration = (column: string): boolean => /(^|_)dur(_[ab])?$|^change(_low|_high)?$/.test(column);

function choose(row: Row, axis: string): void {
  if (row.ts) goToRow(row, axis);
  else if (row.name) select([{ type: "method", name: row.name }]);
  else if (row.class) select([{ type: "series", name: row.class }]);
}

function isSelected(row: Row): boolean {
  return selection.value.some(
    (it) => "name" in it && it.name === (row.name ?? row.class) && (!row.ts || !("ts" in it) || it.ts === row.ts),
  );
}

/** With `isPlain`, durations stay in nanoseconds. */
export function Grid({ answer, axis, isPlain = false }: { answer: Answer; axis: string; isPlain?: boolean }) {
  const { columns, rows } = answer;
  // The longest value of a column of durations tells its share of the bar behind each.
  const barred = columns.findIndex(([name, isNumber]) => isNumber && name === "self_dur");
  const longest = Math.max(...rows.map((cells) => Number(cells[barred])));
  const cell = (value: string | null | undefined, index: number) => {
    const [name = "", isNumber] = columns[index] ?? [];
    const shown = value && isNumber && !isPlain && isDuration(name) ? duration(Number(value)) : value;
    const style = index === barred ? { "--share": `${(100 * Number(value)) / longest}%` } : {};
    return (
      <td key={index} class={value === null ? "null" : isNumber ? "number" : ""} title={value ?? ""} style={style}>
        {shown ?? "NULL"}
      </td>
    );
  };
  return (
    <div class="grid">
      <table>
        <thead>
          <tr>
            {columns.map(([name, isNumber]) => (
              <th key={name} class={isNumber ? "number" : ""}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {records(answer).map((row, index) => (
            <tr
              key={rows[index]}
              tabIndex={index === 0 ? 0 : -1}
              class={isSelected(row) ? "selected" : ""}
              onClick={() => choose(row, axis)}
              onKeyDown={(event) => {
                const { nextElementSibling: ArrowDown, previousElementSibling: ArrowUp } = event.currentTarget;
                if (event.key === "Enter") choose(row, axis);
                else (({ ArrowDown, ArrowUp })[event.key] as HTMLElement | null | undefined)?.focus();
              }}
            >
              {rows[index]?.map(cell)}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length === 0 && <p class="muted">No rows.</p>}
      {answer.cut && (
        <p class="muted">These are the first {rows.length.toLocaleString("en")} rows. An export has them all.</p>
      )}
    </div>
  );
}

export function QueryGrid({ sql, stamp, axis }: { sql: string; stamp: string; axis: string }) {
  const { answer, problem } = useAnswer(sql, stamp);
  if (problem) return <Trouble problem={problem} />;
  return answer ? (
    <Grid answer={answer} axis={axis} />
  ) : (
    <p class="muted" aria-busy="true">
      Running…
    </p>
  );
}
