import { render } from "preact";
import { url } from "./api";
import { FONT } from "./figure/scene";
import { feeds, refreshFeeds, watchFeeds } from "./state/feeds";
import { notify, reportFailure } from "./state/notices";
import { keepInUrl } from "./state/workspace";
import { openOverview } from "./streams/overview";
import { App, onDrag } from "./ui/App";
import { onKey } from "./ui/keys";

const isRestored = keepInUrl(() => notify({ text: "The view in the URL is cut short or damaged.", isError: true }));
addEventListener("keydown", onKey);
for (const type of ["dragover", "dragleave", "drop"] as const) addEventListener(type, onDrag);

// A canvas draws text in the font that it has at the time, and never again.
const font = new FontFace(FONT, `url(${url("figures.woff2")})`);
document.fonts.add(font);
await Promise.allSettled([font.load(), refreshFeeds()]);
render(<App />, document.body);
void watchFeeds();

const [only, other] = feeds.value ?? [];
if (only && !other && !isRestored) openOverview(only).catch(reportFailure);
