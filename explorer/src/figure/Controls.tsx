// The options that each kind of figure shows in its header.

import type { JSX } from "preact";
import { zoom } from "../state/clock";
import { change, hasTimeAxis, setOptions } from "../state/panels";
import { showAllThreads } from "../state/selection";
import { hidden, only, type Panel } from "../state/workspace";
import { openMenu } from "../ui/Menu";
import { sliceNames } from "./slices";

const STATES = [
  "running",
  "waiting",
  "blocked",
  "sleeping",
  "user",
  "system",
  "trap",
  "runnable",
  "io",
  "page_fault",
  "condition",
  "lock",
  "semaphore",
  "kernel_lock",
  "sleep",
  "stopped",
];

function Check({ label, isOn, set }: { label: string; isOn: boolean | undefined; set: (isOn: boolean) => void }) {
  return (
    <button type="button" class="toggle" aria-pressed={!!isOn} onClick={() => set(!isOn)}>
      {label}
    </button>
  );
}

export function Controls({ panel }: { panel: Panel }) {
  const { id, kind, options } = panel;
  const toggle = (name: string, label: string, on = "true") => (
    <Check
      label={label}
      isOn={options[name] === on}
      set={(isOn) => setOptions(id, { [name]: isOn ? on : undefined })}
    />
  );
  const choice = (name: string, label: string, values: string[]) => (
    <select
      aria-label={label}
      value={options[name] ?? ""}
      onChange={(event) => setOptions(id, { [name]: event.currentTarget.value })}
    >
      {values.map((value, index) => (
        <option key={value} value={index === 0 ? "" : value}>
          {label}: {value}
        </option>
      ))}
    </select>
  );
  const field = (name: string, label: string) => (
    <input
      type="text"
      aria-label={label}
      placeholder={label}
      defaultValue={options[name] ?? ""}
      onChange={(event) => setOptions(id, { [name]: event.currentTarget.value.trim() })}
    />
  );
  const flag = (name: "inView" | "keepAspect" | "scaleText", label: string) => (
    <Check label={label} isOn={panel[name]} set={(isOn) => change(id, { [name]: isOn })} />
  );
  const threads = (
    <>
      {field("threads", "Threads: main, worker-*")}
      {hidden.value.length + only.value.length > 0 && (
        <button type="button" onClick={showAllThreads}>
          Show all threads
        </button>
      )}
    </>
  );
  const slices = panel.slices ?? [];
  const colorBySlice = (event: MouseEvent) =>
    openMenu(
      event,
      sliceNames().map((name) => {
        const isOn = slices.includes(name);
        return [
          `${isOn ? "✓ " : ""}${name}`,
          () => change(id, { slices: isOn ? slices.filter((it) => it !== name) : [...slices, name] }),
        ];
      }),
    );
  const ofCalls = (
    <>
      {threads}
      {choice("sort", "Sort", ["name", "start", "calls"])}
      {toggle("full_names", "Full names")}
      {sliceNames().length > 0 && (
        <button type="button" class="toggle" aria-pressed={slices.length > 0} onClick={colorBySlice}>
          Colour by slice
        </button>
      )}
    </>
  );
  const method = choice("method", "Method", ["dtw", "uniform", "multiscale"]);
  const own: Partial<Record<Panel["kind"], JSX.Element>> = {
    timeline: ofCalls,
    execution: (
      <>
        {ofCalls}
        {toggle("outlines", "Outline collected")}
        {flag("keepAspect", "Keep aspect")}
        {flag("scaleText", "Scale text")}
        <button type="button" title="Expand time alone" onClick={() => zoom(panel.axis, 0.5)}>
          Expand
        </button>
        <button type="button" title="Compress time alone" onClick={() => zoom(panel.axis, 2)}>
          Compress
        </button>
      </>
    ),
    threadmap: (
      <>
        {threads}
        {toggle("only_running", "Only running")}
        {toggle("coloring", "All states", "full")}
        {choice("sort", "Sort", ["name", "start", ...STATES])}
        {choice("summary", "Share", ["as sorted", ...STATES])}
      </>
    ),
    timeseries: (
      <>
        {choice("style", "Style", ["usual", "steps", "lines", "points"])}
        {toggle("log_y", "Log")}
      </>
    ),
    histogram: (
      <>
        {toggle("log_x", "Log values")}
        {toggle("log_y", "Log counts")}
      </>
    ),
    oscilloscope: (
      <>
        {field("period", "Period: 45us")}
        {field("periods_per_strip", "Periods per strip")}
      </>
    ),
    flamegraph: (
      <>
        {toggle("inverted", "Inverted")}
        {toggle("full_names", "Full names")}
      </>
    ),
    alignment: method,
    runs: method,
  };
  return (
    <div class="controls">
      {own[kind]}
      {!hasTimeAxis(kind) && kind !== "table" && panel.axis && flag("inView", "Time in view")}
    </div>
  );
}
