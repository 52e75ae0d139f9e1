// Lists the tree, with its search and its selection.

import { signal, useSignal } from "@preact/signals";
import { feeds } from "../state/feeds";
import { reportFailure } from "../state/notices";
import { open } from "../state/panels";
import { roots, type TreeNode } from "../streams/nodes";
import { DRAG_TYPE, defaultFigure, type Stream } from "../streams/stream";

interface Line {
  node: TreeNode;
  /** Unlike the node's id, it tells apart two places of one stream. */
  path: string;
  level: number;
  isOpen: boolean;
}

/** In the order in which they were chosen. */
export const chosen = signal<{ path: string; stream: Stream }[]>([]);
const toggled = signal<Record<string, boolean>>({});

const PAGE = 200;
/** A search looks inside the feeds of a store with no more than this many, and else inside the open ones. */
const SEARCHED_FEEDS = 50;

function linesOf(
  nodes: TreeNode[],
  parent: string,
  level: number,
  words: string[],
  pages: Record<string, number>,
): Line[] {
  const lines: Line[] = [];
  let room = PAGE * (pages[parent] ?? 1);
  for (const node of nodes) {
    const path = `${parent}/${node.id}`;
    const missing = words.filter((word) => !node.label.toLowerCase().includes(word));
    const isSearched =
      missing.length > 0 &&
      !node.id.endsWith(" figures") &&
      (level > 1 || (feeds.value?.length ?? 0) <= SEARCHED_FEEDS);
    const isOpen = !!node.children && (isSearched || (toggled.value[path] ?? !!node.isOpenAtFirst));
    const children = isOpen ? node.children?.() : [];
    const below = linesOf(children ?? [{ id: "", label: "Loading…" }], path, level + 1, missing, pages);
    if (missing.length > 0 && below.length === 0) continue;
    if (room-- === 0)
      return [...lines, { node: { id: "more", label: "Show more…" }, path: `${parent}/more`, level, isOpen: false }];
    lines.push({ node, path, level, isOpen }, ...below);
  }
  return lines;
}

function setOpen({ path }: Line, isOpen: boolean): void {
  toggled.value = { ...toggled.value, [path]: isOpen };
}

function choose({ node: { stream }, path }: Line, adds: boolean): void {
  const others = adds ? chosen.value.filter((it) => it.path !== path) : [];
  const wasChosen = adds && others.length < chosen.value.length;
  chosen.value = stream && !wasChosen ? [...others, { path, stream }] : others;
}

async function openNode({ open: own, stream }: TreeNode): Promise<void> {
  if (own) await own();
  else if (stream) open(defaultFigure(stream));
}

export function Tree() {
  const [search, pages, focused] = [useSignal(""), useSignal<Record<string, number>>({}), useSignal("")];
  const lines = linesOf(roots(), "", 1, search.value.toLowerCase().split(/\s+/).filter(Boolean), pages.value);
  const tabbed = lines.find((line) => line.path === focused.value) ?? lines[0];
  const click = (line: Line, adds: boolean) => {
    const { node, path } = line;
    const parent = path.slice(0, -"/more".length);
    if (node.id === "more") pages.value = { ...pages.value, [parent]: (pages.value[parent] ?? 1) + 1 };
    else if (node.isFigure) openNode(node).catch(reportFailure);
    else if (node.stream) choose(line, adds);
    else setOpen(line, !line.isOpen);
  };
  const key = (line: Line, event: KeyboardEvent) => {
    const item = event.currentTarget as HTMLElement;
    const acts: Record<string, () => unknown> = {
      ArrowDown: () => (item.nextElementSibling as HTMLElement | null)?.focus(),
      ArrowUp: () => (item.previousElementSibling as HTMLElement | null)?.focus(),
      ArrowRight: () => setOpen(line, true),
      ArrowLeft: () => setOpen(line, false),
      " ": () => click(line, true),
      Enter: () => (line.node.stream ? openNode(line.node).catch(reportFailure) : click(line, false)),
    };
    if (!acts[event.key]) return;
    event.preventDefault();
    acts[event.key]?.();
  };
  const type = (text: string) => {
    search.value = text;
  };
  return (
    <>
      <input
        type="search"
        aria-label="Search"
        placeholder="Search feeds and streams (/)"
        onInput={(event) => type(event.currentTarget.value)}
      />
      <div class="tree" role="tree" aria-label="Feeds" aria-multiselectable="true">
        {lines.map((line) => {
          const { node, path, level, isOpen } = line;
          const focus = () => {
            focused.value = path;
          };
          const twist = (event: Event) => {
            event.stopPropagation();
            if (event.type === "click") setOpen(line, !isOpen);
          };
          return (
            <div
              key={path}
              role="treeitem"
              aria-label={node.label}
              aria-level={level}
              aria-expanded={node.children ? isOpen : undefined}
              aria-selected={chosen.value.some((it) => it.path === path)}
              tabIndex={line === tabbed ? 0 : -1}
              title={node.label}
              class={node.isFigure ? "link" : ""}
              style={{ paddingLeft: `${level * 14 - 10}px` }}
              draggable={!!node.stream}
              onDragStart={(event) => event.dataTransfer?.setData(DRAG_TYPE, JSON.stringify(node.stream))}
              onClick={(event) => event.detail < 2 && click(line, event.ctrlKey || event.metaKey || event.shiftKey)}
              onDblClick={() => node.isFigure || openNode(node).catch(reportFailure)}
              onKeyDown={(event) => key(line, event)}
              onFocus={focus}
            >
              <span class="twist" aria-hidden="true" onClick={twist} onDblClick={twist} />
              <span class="label">{node.label}</span>
              <span class={node.note === "live" ? "note live" : "note"}>{node.note}</span>
            </div>
          );
        })}
        {lines.length === 0 && (
          <p class="muted">
            {feeds.value === null ? "Loading…" : search.value ? "Nothing matches." : "The store is empty."}
          </p>
        )}
      </div>
    </>
  );
}
