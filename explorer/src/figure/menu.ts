// The menu of a figure, for what is under the pointer and for the selection.

import { subquery } from "../quote";
import { reveal } from "../state/clock";
import { feedsOf } from "../state/feeds";
import { change, isOfCalls, isOfThreads, open, setOptions } from "../state/panels";
import {
  callsOf,
  hideAllThreads,
  nameOf,
  select,
  selectedCalls,
  selectedForCalls,
  selectedThreads,
  showAllThreads,
  showOnly,
  threadOf,
} from "../state/selection";
import { type Call, hidden, type Panel, type Subject, selection } from "../state/workspace";
import { spanOf } from "../time";
import type { Entry } from "../ui/Menu";
import { makeSlice, makeSliceForEach, narrowSlice, sliceNames, subtreeOf } from "./slices";

function ofCall(panel: Panel, call: Call & { type: "call" }): Entry[] {
  const { name, object } = call;
  const feeds = call.feed ? [call.feed] : [];
  const analysis = (title: string, kind: Panel["kind"], sql: string) => () =>
    open({ title: `${title} of ${name}`, kind, sql, axis: panel.axis });
  const [method, own] = [subquery(callsOf([{ type: "method", name }], feeds)), subquery(callsOf([call], feeds))];
  return [
    ["Zoom to call", () => reveal(panel.axis, spanOf(call))],
    ["Select call", () => select([call])],
    ["Select method", () => select([{ type: "method", name }])],
    call.class ? ["Select class", () => select([{ type: "series", name: call.class }])] : null,
    object ? ["Select object", () => select([{ type: "object", class: call.class, object }])] : null,
    ["Select thread", () => select([{ type: "thread", ...threadOf(call) }])],
    "-",
    ["Durations of method", analysis("Durations", "histogram", `SELECT * FROM ${method}`)],
    [
      "Execution patterns of method",
      analysis("Patterns", "table", `SELECT * FROM execution_patterns(${method}) ORDER BY dur DESC`),
    ],
    ["Critical path", analysis("Critical path", "timeline", `SELECT * FROM critical_path(${own})`)],
  ];
}

function ofLoops(panel: Panel, calls: Call[]): Entry[] {
  const fold = (folds: Call[] | null) => () => {
    change(panel.id, { folds: folds ?? [] });
    setOptions(panel.id, { fold: `${folds !== null}` });
  };
  return [
    calls.length > 0 ? ["Detect repetition in call", fold([...(panel.folds ?? []), ...calls])] : null,
    ["Detect all repetition", fold([])],
    panel.options.fold === "true" ? ["Undo repetition", fold(null)] : null,
  ];
}

function ofSelection(panel: Panel): Entry[] {
  const subjects = selectedForCalls();
  if (subjects.length === 0) return [];
  const kind = panel.kind === "timeline" ? "timeline" : "execution";
  const title = [...new Set(subjects.map(nameOf))].join(", ");
  const drillDown = () => {
    open({ title, kind, sql: subtreeOf(panel, subjects) }, true);
    select([]);
  };
  return [
    ["Drill down to selection", drillDown],
    ["Make a slice…", () => makeSlice(panel)],
    subjects.length > 1 ? ["Make a slice for each", () => makeSliceForEach(panel)] : null,
    ...sliceNames().map((name): Entry => [`Narrow ${name} to selection…`, () => narrowSlice(panel, name)]),
  ];
}

function ofThreads(subject: Subject | null): Entry[] {
  const thread = subject && "thread" in subject ? threadOf(subject) : null;
  const hide = () => {
    hidden.value = [...hidden.value, ...(thread ? [thread] : [])];
  };
  return [
    thread && ["Hide thread", hide],
    thread && ["Show only this thread", () => showOnly([thread])],
    selectedThreads().length > 0 ? ["Show only selected threads", () => showOnly(selectedThreads())] : null,
    ["Show all threads", showAllThreads],
    ["Hide all threads", hideAllThreads],
  ];
}

function related(panel: Panel): Entry[] {
  const feed = feedsOf(panel.sql)[0]?.name ?? panel.title;
  const calls = `(SELECT * FROM ${subquery(panel.sql)} WHERE dur IS NOT NULL)`;
  const histogram = (what: string) => () =>
    open({
      title: `${feed}: by ${what}`,
      kind: "table",
      sql: `SELECT * FROM ${what}_histogram(${calls}) ORDER BY self_dur DESC`,
    });
  return [
    ["Histogram of methods", histogram("method")],
    ["Histogram of objects by class", histogram("class")],
  ];
}

export function menuOf(panel: Panel, subject: Subject | null): Entry[] {
  const call = subject?.type === "call" ? subject : null;
  if (selection.value.length === 0 && subject && subject.type !== "state") select([subject]);
  return [
    ...(call ? ofCall(panel, call) : []),
    "-",
    ...(panel.kind === "execution" ? ofLoops(panel, call ? [call] : selectedCalls()) : []),
    "-",
    ...(panel.kind === "threadmap" ? [] : ofSelection(panel)),
    "-",
    ...(isOfThreads(panel.kind) ? ofThreads(subject) : []),
    "-",
    ...(isOfCalls(panel.kind) && !call ? related(panel) : []),
    selection.value.length > 0 ? ["Clear selection", () => select([])] : null,
  ];
}
