// Sends files to the server, and tells how far they are.

import { type Problem, url } from "../api";
import { feedNamed, refreshFeeds } from "../state/feeds";
import { dismiss, notify } from "../state/notices";
import { openOverview } from "../streams/overview";
import { ask } from "./Dialog";

interface Report {
  share?: number;
  failure?: Problem;
  feed?: string;
  oddities?: number;
}

/** Only XMLHttpRequest tells how much of a body it has sent. */
function send(file: File, feed: string | undefined, progress: (text: string, share: number) => void): Promise<Report> {
  const request = new XMLHttpRequest();
  const latest = (): Report => JSON.parse(request.responseText.split("\n").at(-2) ?? "{}");
  request.upload.onprogress = ({ loaded, total }) => progress("Sending", loaded / total);
  request.onprogress = () => request.status === 200 && progress("Reading", latest().share ?? 1);
  request.open("POST", url("api/upload", { file: file.name, ...(feed ? { feed } : {}) }));
  request.send(file);
  return new Promise((resolve) => {
    request.onloadend = () => {
      if (request.getResponseHeader("tine-failed")) resolve({ failure: JSON.parse(request.responseText) });
      else resolve(request.status === 200 ? latest() : {});
    };
  });
}

async function upload(file: File, name?: string): Promise<void> {
  const id = notify({ text: `Sending ${file.name}`, progress: 0 });
  const { feed, failure, oddities } = await send(file, name, (verb, progress) =>
    notify({ text: `${verb} ${file.name}`, progress }, id),
  );
  if (!feed && failure?.message.includes("already exists")) {
    dismiss(id);
    ask(
      `${file.name}: ${failure.message}`,
      [["Another name", `${name ?? file.name}-2`]],
      ([other]) => void upload(file, other),
    );
  } else if (!feed) {
    const { message, help } = failure ?? {
      message: "it could not be sent",
      help: "drop files, not folders, while tine serve is running",
    };
    notify({ text: `${file.name}: ${message}`, help, isError: true }, id);
  } else {
    const help = oddities ? `the table anomalies lists ${oddities.toLocaleString("en")} oddities in it` : undefined;
    notify({ text: `Stored ${file.name} as ${feed}.`, help }, id);
    await refreshFeeds();
    const stored = feedNamed(feed);
    if (stored) await openOverview(stored);
  }
}

export async function uploadAll(files: FileList | null | undefined): Promise<void> {
  for (const file of [...(files ?? [])]) await upload(file);
}

export function chooseFiles(): void {
  const input = Object.assign(document.createElement("input"), { type: "file", multiple: true });
  input.onchange = () => uploadAll(input.files);
  input.click();
}
