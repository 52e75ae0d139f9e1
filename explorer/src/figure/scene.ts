// Reads the scene that figures/src/render/screen.rs writes, and paints it.

import { parseSpan, type Span, type TextSpan } from "../time";

export type Point = readonly [x: number, y: number];
export type Area = readonly [left: number, top: number, right: number, bottom: number];
type Numbers = [from: number, to: number];

type Item =
  | { type: "boxes" | "polygon"; color: string; at: Numbers }
  | { type: "lines"; color: string; at: Numbers; width: number; pen: "Round" | "Crisp" | "Dashed" }
  | {
      type: "text";
      color: string;
      at: Point;
      size: number;
      text: string;
      anchor: "Start" | "Middle" | "End";
      upright: boolean;
    }
  | { type: "clipped"; area: Area; items: Item[] };

export interface TimeAxis {
  area: Area;
  vertical: boolean;
  /** Whose time it is, where runs have an axis each. */
  run: string | null;
  span: Span;
}

interface Scroll {
  first: number;
  shown: number;
  total: number;
}

export interface Scene {
  width: number;
  height: number;
  items: Item[];
  numbers: Float32Array;
  axes: TimeAxis[];
  scroll: Scroll | null;
}

export const FONT = "TineFigures";
/** How far the baseline lies below the middle of a digit, in ems. */
const BASELINE = 0.35;
const ALIGNS = { Start: "left", Middle: "center", End: "right" } as const;

export function decode(bytes: ArrayBuffer): Scene {
  const length = new DataView(bytes).getUint32(0, true);
  const head = JSON.parse(new TextDecoder().decode(new Uint8Array(bytes, 4, length)));
  const axes = (head.axes as (TimeAxis & { start: string; end: string })[]).map((axis) => ({
    ...axis,
    span: parseSpan([axis.start, axis.end] satisfies TextSpan),
  }));
  return { ...head, axes, numbers: new Float32Array(bytes, 4 + length) };
}

function trace(context: CanvasRenderingContext2D, numbers: Float32Array): void {
  context.beginPath();
  let isOpen = false;
  for (let index = 0; index < numbers.length; index += 2) {
    const [x, y] = [numbers[index] as number, numbers[index + 1] as number];
    if (isOpen) context.lineTo(x, y);
    else context.moveTo(x, y);
    isOpen = !Number.isNaN(x);
  }
}

/** Edges snap to the device's pixels, so that neighbours leave no seam. */
function fillBoxes(context: CanvasRenderingContext2D, numbers: Float32Array, scale: number): void {
  const edge = (index: number) => Math.round((numbers[index] as number) * scale) / scale;
  for (let index = 0; index < numbers.length; index += 4) {
    const [left, top] = [edge(index), edge(index + 1)];
    context.fillRect(left, top, edge(index + 2) - left, edge(index + 3) - top);
  }
}

function paintItems(context: CanvasRenderingContext2D, items: Item[], numbers: Float32Array, scale: number): void {
  for (const item of items) {
    context.save();
    if ("color" in item) context.fillStyle = context.strokeStyle = item.color;
    switch (item.type) {
      case "boxes":
        fillBoxes(context, numbers.subarray(...item.at), scale);
        break;
      case "polygon":
        trace(context, numbers.subarray(...item.at));
        context.fill();
        break;
      case "lines":
        trace(context, numbers.subarray(...item.at));
        context.lineWidth = item.width;
        if (item.pen === "Round") context.lineCap = context.lineJoin = "round";
        if (item.pen === "Dashed") context.setLineDash([4, 3]);
        context.stroke();
        break;
      case "text":
        context.font = `${item.size}px ${FONT}, Arial, sans-serif`;
        context.textAlign = ALIGNS[item.anchor];
        context.translate(...item.at);
        if (item.upright) context.rotate(-Math.PI / 2);
        context.fillText(item.text, 0, BASELINE * item.size);
        break;
      case "clipped": {
        const [left, top, right, bottom] = item.area;
        context.beginPath();
        context.rect(left, top, right - left, bottom - top);
        context.clip();
        paintItems(context, item.items, numbers, scale);
      }
    }
    context.restore();
  }
}

/** `scale` is the device's pixels to each of the scene's. */
export function paint(scene: Scene, scale: number, canvas: HTMLCanvasElement): void {
  canvas.width = Math.round(scene.width * scale);
  canvas.height = Math.round(scene.height * scale);
  const context = canvas.getContext("2d");
  if (!context) return;
  context.scale(scale, scale);
  paintItems(context, scene.items, scene.numbers, scale);
}

/** How far along an axis a point is, from 0 to 1 inside the plot. */
export function shareAlong({ area: [left, top, right, bottom], vertical }: TimeAxis, [x, y]: Point): number {
  return vertical ? (y - top) / (bottom - top) : (x - left) / (right - left);
}

export function contains([left, top, right, bottom]: Area, [x, y]: Point): boolean {
  return left <= x && x <= right && top <= y && y <= bottom;
}

/** Of a figure with an axis for each run, the one whose time the window is in. */
export function leadingAxis({ axes }: Scene): TimeAxis | undefined {
  return axes.find((axis) => !axis.vertical) ?? axes[0];
}

/** The axis that runs past a point. Of a matrix's two, that is the one across, unless beside it. */
export function axisAt(scene: Scene, point: Point): TimeAxis | undefined {
  const distance = (axis: TimeAxis) => {
    const [[left, top, right, bottom], [x, y]] = [axis.area, point];
    const aside = axis.vertical ? Math.max(left - x, x - right, 0) : Math.max(top - y, y - bottom, 0);
    return aside + Number(axis.vertical);
  };
  const passing = scene.axes.filter((axis) => Math.abs(shareAlong(axis, point) - 0.5) <= 0.5);
  return passing.sort((a, b) => distance(a) - distance(b))[0];
}
