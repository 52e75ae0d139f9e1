// The SQL editor, and its result.

import type { EditorView } from "@codemirror/view";
import { signal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { type Answer, download, execute, type Problem, problemOf } from "../api";
import { allKinds, refreshCatalog } from "../state/feeds";
import { reportFailure } from "../state/notices";
import { active, open } from "../state/panels";
import type { Kind } from "../state/workspace";
import { FIGURES, streamOf } from "../streams/stream";
import { duration } from "../time";
import { createEditor } from "./codemirror";
import { Grid } from "./Grid";
import { type Entry, openMenu } from "./Menu";
import { saveAsView } from "./Offers";
import { Trouble } from "./Trouble";

export const isEditorOpen = signal(false);
const running = signal<AbortController | null>(null);
const result = signal<{ sql: string; answer?: Answer; problem?: Problem; ms: number } | null>(null);
let view: EditorView | null = null;

export function toggleEditor(): void {
  isEditorOpen.value = !isEditorOpen.value;
}

export function edit(sql: string): void {
  sessionStorage.setItem("sql", sql);
  view?.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: sql } });
  isEditorOpen.value = true;
}

function pointAt([line, column]: [number, number]): void {
  if (view && line <= view.state.doc.lines) {
    const { from, to } = view.state.doc.line(line);
    view.dispatch({ selection: { anchor: Math.min(from + column - 1, to) }, scrollIntoView: true });
  }
}

/** Runs what is selected, or else all of the text. */
async function run(): Promise<void> {
  if (!view || running.value) return;
  const { from, to } = view.state.selection.main;
  const sql = from < to ? view.state.sliceDoc(from, to) : view.state.doc.toString();
  const [abort, started] = [new AbortController(), performance.now()];
  running.value = abort;
  const outcome = await execute(sql, abort.signal).then(
    (answer) => ({ answer }),
    (error) => ({ problem: abort.signal.aborted ? { message: "Cancelled." } : problemOf(error) }),
  );
  running.value = null;
  result.value = { sql, ...outcome, ms: performance.now() - started };
  if ("problem" in outcome && outcome.problem.position && from === to) pointAt(outcome.problem.position);
  if ("answer" in outcome && outcome.answer.tag) await refreshCatalog();
}

function plots(sql: string, { columns }: Answer): Entry[] {
  const names = columns.map(([name]) => name);
  const fitting = FIGURES[streamOf("", sql, names).shape];
  const entry = (kind: Kind): Entry => [kind, () => open({ title: sql.replace(/\s+/g, " ").slice(0, 100), kind, sql })];
  return [
    ...fitting.map(entry),
    "-",
    ...allKinds()
      .filter((kind) => !fitting.includes(kind))
      .map(entry),
  ];
}

export function Editor() {
  const host = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!host.current) return;
    view = createEditor(host.current, sessionStorage.getItem("sql") ?? "", run, (text) =>
      sessionStorage.setItem("sql", text),
    );
    view.focus();
    return () => {
      view?.destroy();
      view = null;
    };
  }, []);
  const { sql: written = "", answer, problem, ms = 0 } = result.value ?? {};
  const [sql, rows] = [written.trim().replace(/;$/, ""), answer?.tag === null ? answer : undefined];
  const summary =
    answer?.tag ??
    `${answer?.cut ? "Over " : ""}${rows?.rows.length.toLocaleString("en")} ${rows?.rows.length === 1 ? "row" : "rows"}`;
  return (
    <section class="editor" aria-label="SQL editor">
      <div ref={host} class="text" />
      <div class="result">
        <div class="tools">
          {running.value ? (
            <button type="button" onClick={() => running.value?.abort()}>
              Cancel
            </button>
          ) : (
            <button type="button" class="primary" title="Ctrl+Enter" onClick={run}>
              Run
            </button>
          )}
          <button type="button" disabled={!rows} onClick={(event) => rows && openMenu(event, plots(sql, rows))}>
            Plot
          </button>
          <button type="button" disabled={!rows} onClick={() => saveAsView(sql)}>
            Save as a view
          </button>
          <button
            type="button"
            disabled={!rows}
            onClick={() => download("rows", { sql }, "result.csv").catch(reportFailure)}
          >
            CSV
          </button>
          <output class="muted">
            {running.value ? "Running…" : answer && `${summary} in ${duration(Math.round(ms) * 1e6)}`}
          </output>
        </div>
        {problem && <Trouble problem={problem} />}
        {rows && <Grid answer={rows} axis={active.value?.axis ?? ""} isPlain />}
      </div>
    </section>
  );
}
