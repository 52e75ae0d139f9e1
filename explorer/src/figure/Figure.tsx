// One figure on the page: its canvas, its tooltip and its scroll bar.

import { effect, type ReadonlySignal, useComputed, useSignalEffect } from "@preact/signals";
import { useEffect, useMemo, useRef } from "preact/hooks";
import { ownExtents, windowOf } from "../state/clock";
import { stampOf } from "../state/feeds";
import { axisAt, axisOfFeed, change, isAligned, isOfCalls } from "../state/panels";
import { selectedTimes } from "../state/selection";
import { cursor, marks, type Panel } from "../state/workspace";
import { spanOf } from "../time";
import { Trouble } from "../ui/Trouble";
import { compose, type Overlay } from "./compose";
import { Frames, type Picture } from "./frames";
import { Gestures, pointed } from "./gestures";
import { requestOf, scaleOf } from "./request";
import { leadingAxis } from "./scene";

/** A figure that showed all of its rows has told what time they span, and so whose it may be. */
function learnAxis(panel: Panel, { scene, request }: Picture): void {
  const span = leadingAxis(scene)?.span;
  if (!span || request.window) return;
  const axis = panel.axis || (axisAt(span) ?? panel.id);
  if (axis !== panel.axis) change(panel.id, { axis });
  if (axis === panel.id && `${ownExtents.peek()[axis]}` !== `${span}`)
    ownExtents.value = { ...ownExtents.peek(), [axis]: span };
}

function overlayOf(panel: Panel, gestures: Gestures): Overlay {
  const { axis, kind } = panel;
  const on = <T extends { axis: string }>(it: T | null) => (it?.axis === axis ? it : undefined);
  const marked = on(cursor.value);
  return {
    window: isAligned(kind) ? undefined : windowOf(axis),
    cursor: marked && BigInt(marked.ts),
    pointed: on(pointed.value)?.ts,
    marks: marks.value.filter(on).map(({ span }) => (BigInt(span[0]) + BigInt(span[1])) / 2n),
    // An aligned figure marks the selection itself, as one of calls does if it can tell whose a call is.
    selected: (isAligned(kind) ? [] : selectedTimes())
      .filter((it) => !(isOfCalls(kind) && it.type === "call" && it.thread))
      .filter((it) => (it.feed ? axisOfFeed(it.feed) === axis : marked))
      .map(spanOf),
    outline: gestures.hover.value?.hit.outline ?? [],
    band: gestures.band.value,
    keyboard: gestures.keyboard.value,
  };
}

function Tooltip({ gestures, frames }: { gestures: Gestures; frames: Frames }) {
  const [hover, picture] = [gestures.hover.value, frames.picture.value];
  if (!hover?.hit.tip || !picture) return null;
  const [[x, y], { width, height }] = [hover.point, picture.scene];
  const shift = (isFar: boolean) => (isFar ? "calc(-100% - 12px)" : "14px");
  const style = {
    left: `${x * picture.scale}px`,
    top: `${y * picture.scale}px`,
    translate: `${shift(x > width * 0.6)} ${shift(y > height * 0.6)}`,
  };
  return (
    <div class="tooltip" role="tooltip" style={style}>
      {hover.hit.tip}
    </div>
  );
}

function ThreadScroller({ panel, frames }: { panel: Panel; frames: Frames }) {
  const scroll = useComputed(() => JSON.stringify(frames.picture.value?.scene.scroll ?? {}));
  const { first = 0, shown = 0, total = 0 } = JSON.parse(scroll.value);
  if (shown >= total) return null;
  return (
    <label class="scroller">
      Threads {first + 1}–{first + shown} of {total.toLocaleString("en")}
      <input
        type="range"
        min={0}
        max={total - 1}
        value={panel.firstThread ?? 0}
        onInput={(event) => change(panel.id, { firstThread: event.currentTarget.valueAsNumber })}
      />
    </label>
  );
}

/** Unlike `useSignalEffect`, it does not wait for the next frame, which would delay each picture. */
function useImmediateEffect(run: () => undefined | (() => void)): void {
  const first = useRef(run);
  useEffect(() => effect(first.current), []);
}

interface Props {
  panel: ReadonlySignal<Panel>;
  /** Zero while the panel is out of sight. */
  width: ReadonlySignal<number>;
}

export function Figure({ panel, width }: Props) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const frames = useMemo(() => new Frames(), []);
  const gestures = useMemo(() => new Gestures(panel, frames.picture), [panel, frames]);
  useEffect(() => () => frames.stop(), [frames]);
  useImmediateEffect(() => {
    if (width.value === 0) return;
    const request = requestOf(panel.value, width.value);
    frames.want({ request, scale: scaleOf(panel.value, width.value), stamp: stampOf(request.sql) });
  });
  useSignalEffect(() => {
    const [picture, own] = [frames.picture.value, panel.peek()];
    if (!picture) return;
    learnAxis(own, picture);
    if (own.scrollTo && picture.request.view.scrollTo === own.scrollTo) {
      change(own.id, { scrollTo: undefined, firstThread: picture.scene.scroll?.first ?? 0 });
    }
  });
  useImmediateEffect(() => {
    const [picture, overlay] = [frames.picture.value, overlayOf(panel.value, gestures)];
    const frame = requestAnimationFrame(() => {
      if (!canvas.current || !picture) return;
      compose(canvas.current, picture, overlay);
      canvas.current.dataset.window = picture.scene.axes.map((axis) => axis.span).join(" ");
    });
    return () => cancelAnimationFrame(frame);
  });
  const [problem, isDrawn] = [frames.problem.value, useComputed(() => frames.picture.value !== null).value];
  const { title, kind, height } = panel.value;
  return (
    <>
      <div
        class="figure"
        style={{ minHeight: kind === "threadmap" && isDrawn ? 0 : `${height}px` }}
        aria-busy={frames.isBusy}
      >
        <canvas
          ref={canvas}
          tabIndex={0}
          hidden={!isDrawn || problem !== null}
          aria-label={`${kind} of ${title}`}
          onWheel={gestures.wheel}
          onPointerDown={gestures.down}
          onPointerMove={gestures.move}
          onPointerUp={gestures.up}
          onPointerLeave={gestures.leave}
          onDblClick={gestures.doubleClick}
          onContextMenu={gestures.menu}
          onKeyDown={gestures.key}
        />
        <Tooltip gestures={gestures} frames={frames} />
        {problem && <Trouble problem={problem} retry={() => frames.retry()} />}
        <div class="busy">
          Drawing…{" "}
          <button type="button" onClick={() => frames.cancel()}>
            Cancel
          </button>
        </div>
      </div>
      <ThreadScroller panel={panel.value} frames={frames} />
    </>
  );
}
