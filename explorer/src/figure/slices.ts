// Slices are views over calls.

import { execute } from "../api";
import { identifier, subquery } from "../quote";
import { catalog, feedsOf, refreshCatalog } from "../state/feeds";
import { notify } from "../state/notices";
import { change } from "../state/panels";
import { callsOf, nameOf, selectedForCalls } from "../state/selection";
import type { Panel, Subject } from "../state/workspace";
import { streamOfRelation } from "../streams/stream";
import { ask } from "../ui/Dialog";

/** The calls, and all that they called. */
export function subtreeOf(panel: Panel, subjects: Subject[]): string {
  const feeds = feedsOf(panel.sql).map((feed) => feed.name);
  return `SELECT * FROM subtree(${subquery(callsOf(subjects, feeds))})`;
}

export function sliceNames(): string[] {
  const own = catalog.value.relations.filter((it) => !it.builtIn && it.columns.includes("feed"));
  return own.filter((relation) => streamOfRelation(relation).shape === "calls").map(({ name }) => name);
}

function freeName(wanted: string, taken: string[] = []): string {
  const stem =
    wanted
      .replace(/\s*\(.*/, "")
      .toLowerCase()
      .replace(/[^\p{L}\p{N}]+/gu, "_")
      .slice(0, 40) || "slice";
  const names = [...taken, ...catalog.value.relations.map(({ name }) => name)];
  for (let number = 1; ; number++) {
    const name = number === 1 ? stem : `${stem}_${number}`;
    if (!names.includes(name)) return name;
  }
}

async function store(panel: Panel, slices: [name: string, sql: string][]): Promise<void> {
  await execute(slices.map(([name, sql]) => `CREATE VIEW ${identifier(name)} AS ${sql}`).join(";\n"));
  await refreshCatalog();
  const names = slices.map(([name]) => name);
  change(panel.id, { slices: [...(panel.slices ?? []), ...names] });
  notify({ text: `Stored as ${names.length > 1 ? "the views" : "the view"} ${names.join(", ")}.` });
}

export function makeSlice(panel: Panel): void {
  const subjects = selectedForCalls();
  const suggested = freeName(subjects[0] ? nameOf(subjects[0]) : "");
  ask("Make a slice", [["Name", suggested]], ([name = ""]) => store(panel, [[name, subtreeOf(panel, subjects)]]));
}

export function makeSliceForEach(panel: Panel): Promise<void> {
  const slices: [string, string][] = [];
  for (const subject of selectedForCalls()) {
    const taken = slices.map(([name]) => name);
    slices.push([freeName(nameOf(subject), taken), subtreeOf(panel, [subject])]);
  }
  return store(panel, slices);
}

export function narrowSlice(panel: Panel, slice: string): void {
  const sql = `SELECT * FROM ${identifier(slice)} calls WHERE EXISTS (
  SELECT 1 FROM ${subquery(subtreeOf(panel, selectedForCalls()))} chosen
  WHERE chosen.feed = calls.feed AND chosen.id = calls.id)`;
  ask(`Narrow ${slice}`, [["Name", freeName(slice)]], ([name = ""]) => store(panel, [[name, sql]]));
}
