// The time in view on each axis: zooming, its history, marks, and playing.

import { signal } from "@preact/signals";
import { clamp, greatest, least, length, parseSpan, part, type Span, writeSpan } from "../time";
import { extentOf, feedsOnAxis } from "./feeds";
import { marks, type Viewport, viewports } from "./workspace";

const LIVE_LENGTH = 60_000_000_000n;
const LEAST_LENGTH = 10n;
/** Moves that follow one another sooner are one step of the history. */
const GESTURE_MS = 500;
const HISTORY_STEPS = 200;

/** Of the axes that are no feed's, as their figures have told. */
export const ownExtents = signal<Record<string, Span>>({});
const playing = signal<{ axis: string; direction: 1 | -1 } | null>(null);
/** Trace time for each unit of real time. By default, a window passes in a few seconds. */
export const speed = signal<number | null>(null);
export const steps = signal<Record<string, { back: Viewport[]; forward: Viewport[] }>>({});
let lastMove = -Infinity;

export const isLive = (axis: string): boolean => feedsOnAxis(axis).some((feed) => feed.live);
export const extent = (axis: string): Span | undefined => extentOf(feedsOnAxis(axis)) ?? ownExtents.value[axis];

export function isFollowing(axis: string): boolean {
  return isLive(axis) && (viewports.value[axis]?.follows ?? !viewports.value[axis]);
}

/** Undefined where a figure is to show all of its rows. */
export function windowOf(axis: string): Span | undefined {
  const chosen = viewports.value[axis];
  const [span, all] = [chosen && parseSpan(chosen.span), extentOf(feedsOnAxis(axis))];
  if (!all || !(chosen?.follows || isFollowing(axis))) return span ?? all;
  const width = span ? span[1] - span[0] : LIVE_LENGTH;
  // A finished feed of the same group may reach further.
  const [first, latest] = extentOf(feedsOnAxis(axis).filter((feed) => feed.live)) ?? all;
  const start = greatest(first, latest - width);
  return [start, start + width];
}

const shownOn = (axis: string): Span | undefined => windowOf(axis) ?? extent(axis);

function viewportOf(axis: string): Viewport | undefined {
  const span = shownOn(axis);
  return span && { span: writeSpan(span), follows: isFollowing(axis) };
}

function place(axis: string, viewport: Viewport): void {
  viewports.value = { ...viewports.value, [axis]: viewport };
}

/** Keeps a window from shrinking to nothing, and from leaving the rows far behind. */
function confined(axis: string, [start, end]: Span): Span {
  const all = extent(axis);
  const wanted = greatest(end - start, LEAST_LENGTH);
  if (!all) return [start, start + wanted];
  const widest = greatest(all[1] - all[0], isLive(axis) ? LIVE_LENGTH : LEAST_LENGTH);
  if (wanted >= widest) return [all[0], all[0] + widest];
  const from = least(greatest(start, all[0] - wanted / 2n), all[1] - wanted / 2n);
  return [from, from + wanted];
}

function remember(axis: string, isGesture: boolean): void {
  const [before, now] = [viewportOf(axis), performance.now()];
  if (before && !(isGesture && now - lastMove < GESTURE_MS)) {
    const back = [...(steps.value[axis]?.back ?? []), before].slice(-HISTORY_STEPS);
    steps.value = { ...steps.value, [axis]: { back, forward: [] } };
  }
  lastMove = isGesture ? now : -Infinity;
}

export function show(axis: string, span: Span, isGesture = false): void {
  remember(axis, isGesture);
  place(axis, { span: writeSpan(confined(axis, span)) });
}

/** Moves to the part of the window between two shares of it. */
function showPart(axis: string, from: number, to: number): void {
  const span = shownOn(axis);
  if (span) show(axis, part(span, from, to), true);
}

/** A factor below 1 zooms in. The moment at the share `about` stays where it is. */
export function zoom(axis: string, factor: number, about = 0.5): void {
  showPart(axis, about * (1 - factor), about + (1 - about) * factor);
}

export const pan = (axis: string, share: number): void => showPart(axis, share, 1 + share);

/** Shows some time with room around it. */
export function reveal(axis: string, span: Span): void {
  const shown = shownOn(axis);
  const room = span[1] > span[0] ? (span[1] - span[0]) / 2n + 1n : BigInt(Math.ceil(length(shown ?? span) / 40));
  show(axis, [span[0] - room, span[1] + room]);
}

export function home(axis: string): void {
  remember(axis, false);
  const all = extent(axis);
  const { [axis]: _, ...others } = viewports.value;
  viewports.value = all && isLive(axis) ? { ...others, [axis]: { span: writeSpan(all) } } : others;
}

export function step(axis: string, way: "back" | "forward"): void {
  const { back = [], forward = [] } = steps.value[axis] ?? {};
  const [from, to] = way === "back" ? [back, forward] : [forward, back];
  const [next, now] = [from.at(-1), viewportOf(axis)];
  if (!next || !now) return;
  const [left, grown] = [from.slice(0, -1), [...to, now]];
  steps.value = {
    ...steps.value,
    [axis]: way === "back" ? { back: left, forward: grown } : { back: grown, forward: left },
  };
  lastMove = -Infinity;
  place(axis, next);
}

export function toggleLastTwo(axis: string): void {
  step(axis, steps.value[axis]?.forward.length ? "forward" : "back");
}

export function addMark(axis: string): void {
  const span = shownOn(axis);
  if (span) marks.value = [...marks.value, { axis, span: writeSpan(span) }];
}

export function returnToMark(axis: string): void {
  const mark = marks.value.findLast((mark) => mark.axis === axis);
  if (mark) show(axis, parseSpan(mark.span));
}

export function follow(axis: string): void {
  const span = shownOn(axis);
  playing.value = null;
  if (span) place(axis, { span: writeSpan(span), follows: true });
}

function pause(axis: string): void {
  const span = shownOn(axis);
  playing.value = null;
  if (span) place(axis, { span: writeSpan(span) });
}

export function rewind(axis: string): void {
  const [span, all] = [shownOn(axis), extent(axis)];
  if (span && all) show(axis, [all[0], all[0] + span[1] - span[0]]);
}

function speedOn(axis: string): number {
  const seconds = length(shownOn(axis) ?? [0n, 0n]) / 1e9;
  return speed.value ?? clamp(10 ** Math.floor(Math.log10(seconds / 2)), 1e-9, isLive(axis) ? 1 : 1000);
}

export function play(axis: string, direction: 1 | -1): void {
  const [span, all] = [shownOn(axis), extent(axis)];
  if (!span || !all) return;
  const [isAtStart, isAtEnd] = [span[0] <= all[0], span[1] >= all[1]];
  if (isAtEnd && direction === 1 && isLive(axis)) {
    follow(axis);
    return;
  }
  // With everything in view there is nothing to bring into it.
  const tenth = direction === 1 ? part(all, 0, 0.1) : part(all, 0.9, 1);
  if (isAtStart && isAtEnd) show(axis, tenth);
  else if (isAtEnd && direction === 1) rewind(axis);
  else show(axis, span);
  const run = { axis, direction };
  playing.value = run;
  let [before, owed] = [performance.now(), 0];
  const advance = () => {
    const [span, all, now] = [shownOn(axis), extent(axis), performance.now()];
    if (playing.value !== run || !span || !all) return;
    owed += (now - before) * 1e6 * speedOn(axis);
    const room = greatest(direction === 1 ? all[1] - span[1] : span[0] - all[0], 0n);
    const moved = least(BigInt(Math.floor(owed)), room);
    [before, owed] = [now, owed % 1];
    const shift = moved * BigInt(direction);
    place(axis, { span: writeSpan([span[0] + shift, span[1] + shift]) });
    if (moved < room) requestAnimationFrame(advance);
    else if (direction === 1 && isLive(axis)) follow(axis);
    else playing.value = null;
  };
  requestAnimationFrame(advance);
}

export const isMoving = (axis: string): boolean => playing.value?.axis === axis || isFollowing(axis);
export const togglePlay = (axis: string): void => (isMoving(axis) ? pause(axis) : play(axis, 1));
