// Keeps a panel's picture up to date, with one request under way at a time.

import { signal } from "@preact/signals";
import { type Problem, post, problemOf } from "../api";
import type { Request } from "./request";
import { decode, paint, type Scene } from "./scene";

export interface Picture {
  scene: Scene;
  request: Request;
  canvas: HTMLCanvasElement;
  /** The page's pixels to each of the scene's. */
  scale: number;
}

interface Wish {
  request: Request;
  scale: number;
  /** Changes with the rows. */
  stamp: string;
}

const keyOf = (wish: Wish): string => JSON.stringify([wish.request, wish.scale, devicePixelRatio]);

export class Frames {
  readonly picture = signal<Picture | null>(null);
  readonly problem = signal<Problem | null>(null);
  readonly isBusy = signal(false);
  private wanted: Wish | null = null;
  private drawn = { key: "", stamp: "" };
  private running: { wish: Wish; abort: AbortController } | null = null;
  private rest = { until: 0, timer: 0 };
  private readonly canvas = document.createElement("canvas");

  want(wish: Wish): void {
    this.wanted = wish;
    const { kind, sql } = this.running?.wish.request ?? wish.request;
    if (kind !== wish.request.kind || sql !== wish.request.sql) this.running?.abort.abort();
    this.next();
  }

  retry(): void {
    this.drawn = { key: "", stamp: "" };
    this.next();
  }

  /** Gives up on what is wanted now. */
  cancel(): void {
    if (this.wanted) this.drawn = { key: keyOf(this.wanted), stamp: this.wanted.stamp };
    this.running?.abort.abort();
    this.problem.value = { message: "Cancelled." };
  }

  stop(): void {
    this.wanted = null;
    this.running?.abort.abort();
  }

  private next(): void {
    const wish = this.wanted;
    clearTimeout(this.rest.timer);

    const isMoved = wish !== null && keyOf(wish) !== this.drawn.key;
    const wait = this.rest.until - performance.now();
    this.isBusy.value = isMoved;
    if (this.running || !wish || (!isMoved && wish.stamp === this.drawn.stamp)) return;
    // New rows alone keep the server busy for at most half of the time.
    if (!isMoved && wait > 0) this.rest.timer = setTimeout(() => this.next(), wait);
    else void this.draw(wish);
  }

  private async draw(wish: Wish): Promise<void> {
    const [abort, started, { request, scale, stamp }] = [new AbortController(), performance.now(), wish];
    this.running = { wish, abort };
    try {
      const scene = decode(await (await post("frame", request, abort.signal)).arrayBuffer());
      paint(scene, scale * devicePixelRatio, this.canvas);
      this.picture.value = { scene, request, canvas: this.canvas, scale };
      this.problem.value = null;
    } catch (error) {
      if (!abort.signal.aborted) this.problem.value = problemOf(error);
    }
    if (!abort.signal.aborted) this.drawn = { key: keyOf(wish), stamp };
    this.rest.until = 2 * performance.now() - started;
    this.running = null;
    this.next();
  }
}
