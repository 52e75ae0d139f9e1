// Puts a picture on the page: stretched to the time in view until a sharp one comes, and with
// the cursor, the marks and the pointer's traces over it.

import { clamp, type Span, shareOf } from "../time";
import type { Picture } from "./frames";
import type { Area, Point, TimeAxis } from "./scene";

export interface Overlay {
  /** The time in view, if the picture's own may differ from it. */
  window: Span | undefined;
  cursor: bigint | undefined;
  /** Where the pointer is in time, on any figure. */
  pointed: bigint | undefined;
  marks: bigint[];
  selected: Span[];
  outline: Point[];
  band: Area | undefined;
  keyboard: Point | undefined;
}

const ACCENT = "#2f81f7";
/** The room for ticks and their labels, which move with the plot. */
const LABELS = 24;

/** A plot's extent along its time axis, then across it. */
function extents({ area: [left, top, right, bottom], vertical }: TimeAxis): [number, number, number, number] {
  return vertical ? [top, bottom, left, right] : [left, right, top, bottom];
}

function rectangle(
  axis: TimeAxis,
  from: number,
  to: number,
  near: number,
  far: number,
): [number, number, number, number] {
  return axis.vertical ? [near, from, far - near, to - from] : [from, near, to - from, far - near];
}

function stretch(context: CanvasRenderingContext2D, { canvas, scene }: Picture, axis: TimeAxis, window: Span): void {
  const [start, end, near, plotEnd] = extents(axis);
  const far = axis.vertical ? scene.width - LABELS : plotEnd + LABELS;
  const at = (span: Span, ts: bigint) => start + clamp(shareOf(span, ts), 0, 1) * (end - start);
  context.clearRect(...rectangle(axis, start, end, near, far));
  context.clearRect(...rectangle(axis, start - LABELS, end + LABELS, plotEnd + 5, far));
  const source = rectangle(axis, at(axis.span, window[0]), at(axis.span, window[1]), near, far);
  const target = rectangle(axis, at(window, axis.span[0]), at(window, axis.span[1]), near, far);
  const density = canvas.width / scene.width;
  context.drawImage(canvas, ...(source.map((edge) => edge * density) as typeof source), ...target);
}

function decorate(context: CanvasRenderingContext2D, axis: TimeAxis, window: Span, overlay: Overlay): void {
  const [start, end, near, far] = extents(axis);
  const fill = ([from, to]: Span, color: string, least: number, reach = far) => {
    if (to < window[0] || from > window[1]) return;
    const [first, last] = [from, to].map((ts) => start + clamp(shareOf(window, ts), 0, 1) * (end - start)) as [
      number,
      number,
    ];
    context.fillStyle = color;
    context.fillRect(...rectangle(axis, Math.floor(first), Math.max(last, Math.floor(first) + least), near, reach));
  };
  for (const span of overlay.selected) fill(span, "#ffe10038", 2);
  for (const ts of overlay.marks) fill([ts, ts], "#a371f7", 4, near + 9);
  if (overlay.pointed !== undefined) fill([overlay.pointed, overlay.pointed], "#88888899", 1);
  if (overlay.cursor !== undefined) fill([overlay.cursor, overlay.cursor], ACCENT, 2);
}

export function compose(target: HTMLCanvasElement, picture: Picture, overlay: Overlay): void {
  const { canvas, scene, scale } = picture;
  if (target.width !== canvas.width || target.height !== canvas.height) {
    [target.width, target.height] = [canvas.width, canvas.height];
  }
  Object.assign(target.style, { width: `${scene.width * scale}px`, height: `${scene.height * scale}px` });
  const context = target.getContext("2d");
  if (!context) return;
  context.resetTransform();
  context.clearRect(0, 0, target.width, target.height);
  context.imageSmoothingEnabled = false;
  context.drawImage(canvas, 0, 0);
  context.scale(canvas.width / scene.width, canvas.width / scene.width);
  const { window, outline, band, keyboard } = overlay;
  for (const axis of scene.axes) {
    if (window && `${window}` !== `${axis.span}`) stretch(context, picture, axis, window);
    decorate(context, axis, window ?? axis.span, overlay);
  }
  context.strokeStyle = ACCENT;
  context.lineWidth = 1.5;
  context.beginPath();
  for (const point of outline) context.lineTo(...point);
  context.closePath();
  if (keyboard) {
    context.moveTo(keyboard[0] + 6, keyboard[1]);
    context.arc(...keyboard, 6, 0, 2 * Math.PI);
  }
  context.stroke();
  if (band) {
    const box = [band[0], band[1], band[2] - band[0], band[3] - band[1]] as const;
    context.fillStyle = `${ACCENT}2a`;
    context.fillRect(...box);
    context.strokeRect(...box);
  }
}
