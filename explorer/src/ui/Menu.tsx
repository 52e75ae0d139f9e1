// The one pop-up menu.

import { signal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { reportFailure } from "../state/notices";

/** A dash parts the groups. */
export type Entry = [label: string, act: () => unknown] | "-" | null;

const shown = signal<{ x: number; y: number; entries: Entry[] } | null>(null);

export function openMenu(event: MouseEvent, all: Entry[]): void {
  const entries = all
    .filter((entry) => entry !== null)
    .filter((entry, index, kept) => entry !== "-" || Array.isArray(kept[index + 1]));
  if (entries[0] === "-") entries.shift();
  // A key has no place of its own.
  const box = event.clientX === 0 ? (event.target as HTMLElement).getBoundingClientRect() : null;
  if (entries.length > 0) shown.value = { x: box?.left ?? event.clientX, y: box?.bottom ?? event.clientY, entries };
}

function close(): void {
  shown.value = null;
}

function moveFocus(event: KeyboardEvent): void {
  const items = [...(event.currentTarget as HTMLElement).querySelectorAll("button")];
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!by) return;
  event.preventDefault();
  items.at((items.indexOf(document.activeElement as HTMLButtonElement) + by) % items.length)?.focus();
}

export function Menu() {
  const [dialog, menu] = [useRef<HTMLDialogElement>(null), shown.value];
  useLayoutEffect(() => {
    const element = dialog.current;
    if (!element || !menu) return element?.close();
    element.showModal();
    element.style.left = `${Math.max(Math.min(menu.x, innerWidth - element.offsetWidth - 4), 0)}px`;
    element.style.top = `${Math.max(Math.min(menu.y, innerHeight - element.offsetHeight - 4), 0)}px`;
  }, [menu]);
  const choose = async (act: () => unknown) => {
    dialog.current?.close();
    await act();
  };
  return (
    <dialog
      ref={dialog}
      class="menu"
      onClose={() => dialog.current?.open || close()}
      onKeyDown={moveFocus}
      onPointerDown={(event) => event.target === dialog.current && close()}
      onContextMenu={(event) => event.preventDefault()}
    >
      <div role="menu">
        {menu?.entries.map((entry, index) =>
          Array.isArray(entry) ? (
            <button key={entry[0]} type="button" role="menuitem" onClick={() => choose(entry[1]).catch(reportFailure)}>
              {entry[0]}
            </button>
          ) : (
            <hr key={`${menu.entries[index + 1]}`} />
          ),
        )}
      </div>
    </dialog>
  );
}
