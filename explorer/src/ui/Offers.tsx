// What can be done with the streams that are chosen in the tree.

import { columnsOf, execute } from "../api";
import { identifier } from "../quote";
import { refreshCatalog } from "../state/feeds";
import { notify, reportFailure } from "../state/notices";
import { active, open } from "../state/panels";
import { type Filter, figuresFor, filtersFor } from "../streams/offers";
import { defaultFigure, derived, streamOf } from "../streams/stream";
import { ask } from "./Dialog";
import { addStream } from "./PanelView";
import { chosen } from "./Tree";

export function saveAsView(sql: string): void {
  ask("Save as a view", [["Name", ""]], async ([name = ""]) => {
    await execute(`CREATE VIEW ${identifier(name)} AS ${sql}`);
    await refreshCatalog();
    notify({ text: `Stored as the view ${name}.` });
  });
}

async function derive(filter: Filter, answers: string[]): Promise<void> {
  const made = filter.apply(answers, await columnsOf(filter.input.sql));
  const stream = { ...streamOf(made.label, made.sql, await columnsOf(made.sql)), shape: made.shape };
  derived.value = [...derived.value.filter(({ sql }) => sql !== stream.sql), stream];
  chosen.value = [{ path: `/derived streams/${stream.sql}`, stream }];
  open(defaultFigure(stream));
}

function apply(filter: Filter): void {
  if (filter.asks.length > 0) ask(filter.name, filter.asks, (answers) => derive(filter, answers));
  else derive(filter, []).catch(reportFailure);
}

export function Offers() {
  const streams = chosen.value.map(({ stream }) => stream);
  const [[first], filters, panel] = [streams, filtersFor(streams), active.value];
  if (!first) return <p class="offers muted">Choose streams to see what applies to them. Ctrl adds to the choice.</p>;
  return (
    <section class="offers" aria-label="Offers">
      <h3>Figures</h3>
      {figuresFor(streams).map(([name, figure]) => (
        <button key={name} type="button" onClick={() => open(figure)}>
          {name}
        </button>
      ))}
      {filters.length > 0 && <h3>Filters</h3>}
      {filters.map((filter) => (
        <button key={filter.name} type="button" onClick={() => apply(filter)}>
          {filter.name}
        </button>
      ))}
      {streams.length === 1 && (
        <>
          <h3>Stream</h3>
          {panel && (
            <button type="button" onClick={() => addStream(panel, first)}>
              Add to the active figure
            </button>
          )}
          <button type="button" onClick={() => saveAsView(first.sql)}>
            Save as a view
          </button>
        </>
      )}
    </section>
  );
}
