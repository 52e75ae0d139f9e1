// Short messages in the corner, and the status line.

import { signal } from "@preact/signals";
import { problemOf } from "../api";

interface Notice {
  id: number;
  text: string;
  help?: string | null | undefined;
  isError?: boolean;
  /** From 0 to 1, while something is under way. */
  progress?: number;
}

export const notices = signal<Notice[]>([]);
export const status = signal("");

const SHOWN_MS = 5000;
let latest = 0;

export function dismiss(id: number): void {
  notices.value = notices.value.filter((notice) => notice.id !== id);
}

/** Shows a notice, or changes the one with that id. An error stays until it is closed. */
export function notify(notice: Omit<Notice, "id">, id = ++latest): number {
  const others = notices.value.filter((other) => other.id !== id);
  notices.value = [...others, { ...notice, id }].sort((a, b) => a.id - b.id);
  if (!notice.isError && notice.progress === undefined) setTimeout(() => dismiss(id), SHOWN_MS);
  return id;
}

export function reportFailure(error: unknown): void {
  const { message, help } = problemOf(error);
  notify({ text: message, help, isError: true });
}
