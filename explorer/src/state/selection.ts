// The one selection of all figures, and the calls that it stands for in SQL.

import { text, whole } from "../quote";
import { type Call, hidden, only, type Subject, selection, type ThreadId } from "./workspace";

const same = (a: Subject, b: Subject): boolean => JSON.stringify(a) === JSON.stringify(b);

/** With `adds`, one that was selected no longer is. */
export function select(subjects: Subject[], adds = false): void {
  const kept = adds ? selection.value.filter((own) => !subjects.some((it) => same(it, own))) : [];
  selection.value = [...kept, ...subjects.filter((it) => !adds || !selection.value.some((own) => same(it, own)))];
}

export const threadOf = ({ feed, feedlet, thread }: ThreadId): ThreadId => ({ feed, feedlet, thread });
export const selectedCalls = (): Call[] => selection.value.filter((subject) => subject.type === "call");
export const selectedTimes = () => selection.value.filter((it) => it.type === "call" || it.type === "time");
/** Those that stand for calls, which can be sliced and drilled into. */
export const selectedForCalls = (): Subject[] =>
  selection.value.filter((it) => it.type !== "range" && it.type !== "time");
export const selectedThreads = (): ThreadId[] =>
  selection.value.flatMap((it) => ("thread" in it ? [threadOf(it)] : []));

export function showAllThreads(): void {
  hidden.value = [];
  only.value = [];
}

export function showOnly(threads: ThreadId[]): void {
  hidden.value = [];
  only.value = threads;
}

export function hideAllThreads(): void {
  showOnly([{ feed: "", feedlet: -1, thread: "\0" }]);
}

export function nameOf(subject: Subject): string {
  switch (subject.type) {
    case "thread":
    case "state":
      return subject.thread;
    case "object":
      return `${subject.class} ${subject.object}`;
    case "time":
      return subject.run;
    case "range":
      return subject.column;
    default:
      return subject.name;
  }
}

export function onThread({ feed, feedlet, thread }: ThreadId): string {
  const own = feedlet === null ? `thread = ${text(thread)}` : `feedlet = ${whole(feedlet)}`;
  return feed ? `feed = ${text(feed)} AND ${own}` : own;
}

function amongCalls(calls: Call[]): string {
  const list = (values: string[]) => [...new Set(values)].join(", ");
  const [starts, lengths] = [list(calls.map((it) => whole(it.ts))), list(calls.map((it) => whole(it.dur)))];
  return `ts IN (${starts}) AND dur IN (${lengths}) AND name IN (${list(calls.map((it) => text(it.name)))})`;
}

/** A condition on `intervals`. Methods and objects are looked for in `feeds`, if any are given. */
function condition(subjects: Subject[], feeds: string[]): string {
  const scope = feeds.length > 0 ? `feed IN (${feeds.map(text).join(", ")}) AND ` : "";
  const calls = Map.groupBy(
    subjects.filter((subject) => subject.type === "call"),
    onThread,
  );
  const parts = [...calls].map(([thread, own]) => `${thread} AND ${amongCalls(own)}`);
  for (const subject of subjects) {
    const name = text(nameOf(subject));
    if (subject.type === "thread" || subject.type === "state") parts.push(onThread(subject));
    if (subject.type === "method") parts.push(`${scope}name = ${name}`);
    if (subject.type === "series") {
      parts.push(`${scope}${name} IN (name, short_name(name), class_of(name), args ->> 'class')`);
    }
    if (subject.type === "object") {
      parts.push(`${scope}args ->> 'class' = ${text(subject.class)} AND args ->> 'object' = ${text(subject.object)}`);
    }
  }
  return parts.length === 1 ? parts.join() : parts.map((part) => `(${part})`).join("\n  OR ") || "false";
}

export function callsOf(subjects: Subject[], feeds: string[]): string {
  return `SELECT * FROM intervals WHERE ${condition(subjects, feeds)}`;
}
