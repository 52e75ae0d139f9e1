// The keys that work anywhere outside a field.

import { url } from "../api";
import { homePanel, pointed, zoomPanel } from "../figure/gestures";
import { clearPicks } from "../figure/picking";
import * as clock from "../state/clock";
import { active } from "../state/panels";
import type { Panel } from "../state/workspace";
import { shareOf } from "../time";
import { toggleEditor } from "./Editor";

/** About the pointer, if that is over a time axis. */
function zoom(panel: Panel, factor: number): void {
  const [at, window] = [pointed.value, clock.windowOf(panel.axis)];
  zoomPanel(panel, factor, at?.axis === panel.axis && window ? shareOf(window, at.ts) : 0.5);
}

const ON_A_FIGURE: Record<string, (panel: Panel) => void> = {
  w: (panel) => zoom(panel, 0.8),
  s: (panel) => zoom(panel, 1.25),
  "+": (panel) => zoom(panel, 0.5),
  "=": (panel) => zoom(panel, 0.5),
  "-": (panel) => zoom(panel, 2),
  a: ({ axis }) => clock.pan(axis, -0.1),
  d: ({ axis }) => clock.pan(axis, 0.1),
  "0": homePanel,
  "[": ({ axis }) => clock.step(axis, "back"),
  "]": ({ axis }) => clock.step(axis, "forward"),
  t: ({ axis }) => clock.toggleLastTwo(axis),
  m: ({ axis }) => clock.addMark(axis),
  g: ({ axis }) => clock.returnToMark(axis),
  " ": ({ axis }) => clock.togglePlay(axis),
  r: ({ axis }) => clock.play(axis, -1),
  b: ({ axis }) => clock.rewind(axis),
  l: ({ axis }) => clock.isLive(axis) && clock.follow(axis),
};

const ANYWHERE: Record<string, () => void> = {
  "/": () => document.querySelector<HTMLElement>("[type=search]")?.focus(),
  "?": () => void window.open(`${url("help")}#keys`, "_blank", "noreferrer"),
  q: toggleEditor,
  escape: clearPicks,
};

export function onKey(event: KeyboardEvent): void {
  const [target, key, panel] = [event.target as HTMLElement, event.key.toLowerCase(), active.value];
  const isTaken = target.closest(`input, select, dialog, [contenteditable]${key === " " ? ", button, a" : ""}`);
  if (isTaken || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (ANYWHERE[key]) ANYWHERE[key]();
  else if (panel && ON_A_FIGURE[key]) ON_A_FIGURE[key](panel);
  else return;
  event.preventDefault();
}
