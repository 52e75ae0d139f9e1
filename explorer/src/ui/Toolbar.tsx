// Moves through the time of the active figure.

import { useComputed } from "@preact/signals";
import { url } from "../api";
import { homePanel, zoomPanel } from "../figure/gestures";
import * as clock from "../state/clock";
import { active } from "../state/panels";
import { isDark, toggleTheme } from "../state/theme";
import { marks, type Panel } from "../state/workspace";
import { duration, length, moment, parseSpan } from "../time";
import { isEditorOpen, toggleEditor } from "./Editor";
import { type Entry, openMenu } from "./Menu";
import { chooseFiles } from "./upload";

const SPEEDS = [1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 0.25, 0.5, 1, 2, 4, 10, 100, 1000];

const ICONS = {
  Home: "M2 8l6-6 6 6M4 7v7h8V7",
  Back: "M13 8H3m4-4L3 8l4 4",
  Forward: "M3 8h10M9 4l4 4-4 4",
  "Last two views": "M3 5h10l-3-3M13 11H3l3 3",
  "Zoom in": "M3 8h10M8 3v10",
  "Zoom out": "M3 8h10",
  Marks: "M4 2h8v12l-4-3-4 3z",
  Rewind: "M3 3v10M13 3L6 8l7 5z",
  Reverse: "M12 3L4 8l8 5z",
  Play: "M4 3l8 5-8 5z",
  Pause: "M5 3v10M11 3v10",
};

function Tool({
  name,
  keys,
  act,
  isOff = false,
}: {
  name: keyof typeof ICONS;
  keys: string;
  act: (event: MouseEvent) => void;
  isOff?: boolean;
}) {
  return (
    <button type="button" aria-label={name} title={`${name} (${keys})`} disabled={isOff} onClick={act}>
      <svg viewBox="0 0 16 16" aria-hidden="true">
        <path d={ICONS[name]} />
      </svg>
    </button>
  );
}

function describe(axis: string, span = clock.windowOf(axis)): string {
  const all = clock.extent(axis);
  const shown = span ?? all;
  return all && shown ? `${duration(length(shown))} from ${moment(shown[0] - all[0], shown)}` : "";
}

function marksOf(axis: string): Entry[] {
  const own = marks.value.filter((mark) => mark.axis === axis);
  const forget = () => {
    marks.value = marks.value.filter((mark) => mark.axis !== axis);
  };
  return [
    ["Mark this view", () => clock.addMark(axis)],
    "-",
    ...own.map(
      ({ span }, index): Entry => [
        `${index + 1}: ${describe(axis, parseSpan(span))}`,
        () => clock.show(axis, parseSpan(span)),
      ],
    ),
    "-",
    own.length > 0 ? ["Forget the marks", forget] : null,
  ];
}

function TimeTools({ panel }: { panel: Panel }) {
  const { axis } = panel;
  const { back = [], forward = [] } = clock.steps.value[axis] ?? {};
  const shown = useComputed(() => describe(active.value?.axis ?? ""));
  const chooseSpeed = (value: string) => {
    clock.speed.value = Number(value) || null;
  };
  return (
    <>
      <div class="tools">
        <Tool name="Home" keys="0" act={() => homePanel(panel)} />
        <Tool name="Back" keys="[" isOff={back.length === 0} act={() => clock.step(axis, "back")} />
        <Tool name="Forward" keys="]" isOff={forward.length === 0} act={() => clock.step(axis, "forward")} />
        <Tool
          name="Last two views"
          keys="T"
          isOff={back.length + forward.length === 0}
          act={() => clock.toggleLastTwo(axis)}
        />
        <Tool name="Marks" keys="M marks, G returns" act={(event) => openMenu(event, marksOf(axis))} />
        <Tool name="Zoom out" keys="−" act={() => zoomPanel(panel, 2)} />
        <Tool name="Zoom in" keys="+" act={() => zoomPanel(panel, 0.5)} />
      </div>
      <div class="tools">
        <Tool name="Rewind" keys="B" act={() => clock.rewind(axis)} />
        <Tool name="Reverse" keys="R" act={() => clock.play(axis, -1)} />
        <Tool name={clock.isMoving(axis) ? "Pause" : "Play"} keys="Space" act={() => clock.togglePlay(axis)} />
        <select
          aria-label="Speed"
          value={clock.speed.value ?? ""}
          onChange={(event) => chooseSpeed(event.currentTarget.value)}
        >
          <option value="">Speed to suit</option>
          {SPEEDS.map((speed) => (
            <option key={speed} value={speed}>
              {duration(speed * 1e9)} a second
            </option>
          ))}
        </select>
        {clock.isLive(axis) && (
          <button
            type="button"
            class="toggle live"
            aria-pressed={clock.isFollowing(axis)}
            onClick={() => clock.follow(axis)}
          >
            Live
          </button>
        )}
      </div>
      <output aria-label="Time in view" aria-live="off">
        {shown}
      </output>
    </>
  );
}

export function Toolbar() {
  const panel = active.value;
  const hasTime = useComputed(() => clock.extent(active.value?.axis ?? "") !== undefined).value;
  return (
    <header class="toolbar">
      <h1>
        <img src={url("icon.svg")} alt="" />
        Tine
      </h1>
      {panel && hasTime && <TimeTools panel={panel} />}
      <div class="tools end">
        <button type="button" onClick={chooseFiles}>
          Add a trace
        </button>
        <button
          type="button"
          class="toggle"
          aria-pressed={isEditorOpen.value}
          title="The SQL editor (Q)"
          onClick={toggleEditor}
        >
          SQL editor
        </button>
        <button type="button" onClick={toggleTheme}>
          {isDark.value ? "Light" : "Dark"}
        </button>
        <a class="button" href={url("help")} target="_blank" rel="noreferrer">
          Help
        </a>
      </div>
    </header>
  );
}
