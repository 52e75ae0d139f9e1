// The page's layout.

import { useComputed } from "@preact/signals";
import { feeds, unreachable } from "../state/feeds";
import { dismiss, notices, status } from "../state/notices";
import { open } from "../state/panels";
import { panels } from "../state/workspace";
import { DRAG_TYPE, defaultFigure } from "../streams/stream";
import { Details } from "./Details";
import { Dialog } from "./Dialog";
import { Editor, isEditorOpen } from "./Editor";
import { Menu } from "./Menu";
import { Offers } from "./Offers";
import { PanelView } from "./PanelView";
import { Toolbar } from "./Toolbar";
import { Tree } from "./Tree";
import { chooseFiles, uploadAll } from "./upload";

export function onDrag(event: DragEvent): void {
  const data = event.dataTransfer;
  const isStream = data?.types.includes(DRAG_TYPE) && (event.target as HTMLElement).closest("main");
  if (!data || !(isStream || data.types.includes("Files"))) return;
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover" && !isStream);
  if (event.type !== "drop") return;
  if (isStream) open(defaultFigure(JSON.parse(data.getData(DRAG_TYPE))));
  else void uploadAll(data.files);
}

function Figures() {
  const count = useComputed(() => feeds.value?.length).value;
  if (count === undefined)
    return (
      <div class="empty" aria-busy="true">
        Loading…
      </div>
    );
  if (panels.value.length > 0) return panels.value.map((panel) => <PanelView key={panel.id} panel={panel} />);
  return (
    <div class="empty">
      <h2>{count > 0 ? "Double-click a feed or a stream" : "There are no feeds yet"}</h2>
      <p>
        {count > 0
          ? "You can also drop a trace file here, or write SQL."
          : "Drop a trace file here, or store one with tine ingest."}
      </p>
      <button type="button" class="primary" onClick={chooseFiles}>
        Choose a file
      </button>
    </div>
  );
}

function Notices() {
  return (
    <div class="notices" role="status">
      {notices.value.map(({ id, text, help, isError, progress }) => (
        <div key={id} class={isError ? "error" : "news"}>
          <button type="button" aria-label="Dismiss" onClick={() => dismiss(id)}>
            ×
          </button>
          <p>{text}</p>
          {help && <p class="muted">{help}</p>}
          {progress !== undefined && <progress value={progress} />}
        </div>
      ))}
    </div>
  );
}

export function App() {
  const message = useComputed(() => unreachable.value?.message).value;
  return (
    <>
      <Toolbar />
      <nav>
        <Tree />
        <Offers />
      </nav>
      <main>
        {message && (
          <p class="banner" role="alert">
            {message}
          </p>
        )}
        <div class="figures">
          <Figures />
        </div>
        {isEditorOpen.value && <Editor />}
      </main>
      <Details />
      <footer class="status">{status}</footer>
      <Notices />
      <Menu />
      <Dialog />
    </>
  );
}
