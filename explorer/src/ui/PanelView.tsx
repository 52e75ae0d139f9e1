// A figure or a table, with its header.

import { useSignal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { download, url } from "../api";
import { Controls } from "../figure/Controls";
import { Figure } from "../figure/Figure";
import { requestOf, sqlOf } from "../figure/request";
import { union } from "../quote";
import { allKinds, stampOf } from "../state/feeds";
import { active, change, close, firstOptions, isAligned, move, resize } from "../state/panels";
import { activeId, type Panel } from "../state/workspace";
import { DRAG_TYPE, type Stream } from "../streams/stream";
import { edit } from "./Editor";
import { QueryGrid } from "./Grid";
import { type Entry, openMenu } from "./Menu";

export function addStream(panel: Panel, stream: Stream): void {
  // A matrix has room for two runs.
  const kind = panel.kind === "alignment" ? "runs" : panel.kind;
  change(panel.id, { kind, sql: union([panel.sql, stream.sql]), title: `${panel.title} + ${stream.label}` });
}

function exportsOf(panel: Panel, width: number): Entry[] {
  const file = panel.title.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 80);
  const formats = panel.kind === "table" ? [] : ["svg", "png", "pdf", "html"];
  return [
    ...formats.map(
      (format): Entry => [
        format.toUpperCase(),
        () => download("export", { ...requestOf(panel, width), format }, `${file}.${format}`),
      ],
    ),
    ["Rows as CSV", () => download("rows", { sql: sqlOf(panel) }, `${file}.csv`)],
  ];
}

function more(panel: Panel): Entry[] {
  const kinds = allKinds().filter((kind) => kind !== panel.kind && isAligned(kind) === isAligned(panel.kind));
  return [
    ["Move up", () => move(panel.id, -1)],
    ["Move down", () => move(panel.id, 1)],
    ["Taller", () => resize(panel, panel.height * 1.4)],
    ["Shorter", () => resize(panel, panel.height / 1.4)],
    "-",
    ...kinds.map(
      (kind): Entry => [`Show as ${kind}`, () => change(panel.id, { kind, slices: [], options: firstOptions(kind) })],
    ),
  ];
}

function Grip({ panel }: { panel: Panel }) {
  const drag = (event: PointerEvent) => {
    const grip = event.currentTarget as HTMLElement;
    if (event.type === "pointerdown") grip.setPointerCapture(event.pointerId);
    if (!grip.hasPointerCapture(event.pointerId)) return;
    resize(panel, panel.height + event.clientY - grip.getBoundingClientRect().top - 3);
  };
  return <div class="grip" onPointerDown={drag} onPointerMove={drag} />;
}

export function PanelView({ panel }: { panel: Panel }) {
  const section = useRef<HTMLElement>(null);
  const [own, width, showsSql, isTarget] = [useSignal(panel), useSignal(0), useSignal(false), useSignal(false)];
  own.value = panel;
  useEffect(() => {
    const element = section.current;
    if (!element) return;
    if (activeId.value === own.value.id) element.scrollIntoView({ block: "nearest" });
    let isSeen = false;
    const measure = () => {
      width.value = isSeen ? element.clientWidth : 0;
    };
    const sight = new IntersectionObserver((entries) => {
      isSeen = !!entries.at(-1)?.isIntersecting;
      measure();
    });
    const observers = [sight, new ResizeObserver(measure)];
    for (const observer of observers) observer.observe(element);
    return () => {
      for (const observer of observers) observer.disconnect();
    };
  }, [own, width]);
  const drag = (event: DragEvent) => {
    if (!event.dataTransfer?.types.includes(DRAG_TYPE)) return;
    event.preventDefault();
    event.stopPropagation();
    isTarget.value = event.type === "dragover";
    if (event.type === "drop") addStream(panel, JSON.parse(event.dataTransfer.getData(DRAG_TYPE)));
  };
  const activate = () => {
    activeId.value = panel.id;
  };
  const toggleSql = () => {
    showsSql.value = !showsSql.value;
  };
  const sql = sqlOf(panel);
  return (
    <section
      ref={section}
      class={`panel ${isTarget.value ? "target" : ""}`}
      data-kind={panel.kind}
      data-id={panel.id}
      aria-label={panel.title}
      aria-current={active.value?.id === panel.id}
      onFocusIn={activate}
      onDragOver={drag}
      onDragLeave={drag}
      onDrop={drag}
    >
      <header>
        <h2 title={panel.title}>{panel.title}</h2>
        <Controls panel={panel} />
        <button type="button" class="toggle" aria-pressed={showsSql.value} onClick={toggleSql}>
          SQL
        </button>
        <button type="button" onClick={(event) => openMenu(event, exportsOf(panel, width.value))}>
          Export
        </button>
        <a
          class="button"
          href={`${url("help")}#${panel.kind}`}
          target="_blank"
          rel="noreferrer"
          title="Help"
          aria-label="Help"
        >
          ?
        </a>
        <button type="button" title="More" aria-label="More" onClick={(event) => openMenu(event, more(panel))}>
          …
        </button>
        <button type="button" title="Close" aria-label="Close" onClick={() => close(panel.id)}>
          ×
        </button>
      </header>
      {showsSql.value && (
        <div class="sql">
          <pre>{sql}</pre>
          <button type="button" onClick={() => edit(sql)}>
            Open in the editor
          </button>
        </div>
      )}
      {panel.kind === "table" ? (
        <div class="table" style={{ maxHeight: `${panel.height}px` }}>
          <QueryGrid sql={sql} stamp={stampOf(sql)} axis={panel.axis} />
        </div>
      ) : (
        <Figure key={panel.kind} panel={own} width={width} />
      )}
      <Grip panel={panel} />
    </section>
  );
}
