// Times are bigints of nanoseconds. Only distances between them become numbers.

export type Span = readonly [start: bigint, end: bigint];
export type TextSpan = readonly [start: string, end: string];

export const parseSpan = ([start, end]: TextSpan): Span => [BigInt(start), BigInt(end)];
export const writeSpan = ([start, end]: Span): TextSpan => [`${start}`, `${end}`];
export const spanOf = ({ ts, dur }: { ts: string; dur: string }): Span => [BigInt(ts), BigInt(ts) + BigInt(dur)];
export const length = ([start, end]: Span): number => Number(end - start);
export const least = (a: bigint, b: bigint): bigint => (a < b ? a : b);
export const greatest = (a: bigint, b: bigint): bigint => (a > b ? a : b);
export const ordered = (a: bigint, b: bigint): Span => [least(a, b), greatest(a, b)];
export const clamp = (value: number, low: number, high: number): number => Math.min(Math.max(value, low), high);

export function timeAt(span: Span, share: number): bigint {
  return span[0] + BigInt(Math.round(share * length(span)));
}

export function shareOf(span: Span, ts: bigint): number {
  return Number(ts - span[0]) / Math.max(length(span), 1);
}

/** The part of a span between two shares of it, which may lie outside 0 to 1. */
export function part(span: Span, from: number, to: number): Span {
  return [timeAt(span, from), timeAt(span, to)];
}

export function duration(ns: number): string {
  const units = [
    [1e9, "s"],
    [1e6, "ms"],
    [1e3, "µs"],
  ] as const;
  const [size, unit] = units.find(([size]) => Math.abs(ns) >= size) ?? [1, "ns"];
  return `${Number((ns / size).toPrecision(4))} ${unit}`;
}

/** A time since some origin, with the digits that tell the pixels of a window apart. */
export function moment(since: bigint, window: Span): string {
  const places = clamp(12 - Math.floor(Math.log10(Math.max(length(window), 1))), 0, 9);
  return `${(Number(since) / 1e9).toFixed(places)} s`;
}
