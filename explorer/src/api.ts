// The server's routes. Every bigint travels as text.

import { subquery } from "./quote";

const token = new URLSearchParams(location.search).get("token") ?? "";

export interface Problem {
  message: string;
  help?: string | null;
  position?: [line: number, column: number] | null;
}

class Failure extends Error {
  constructor(readonly problem: Problem) {
    super(problem.message);
  }
}

export function problemOf(error: unknown): Problem {
  return error instanceof Failure ? error.problem : { message: String(error) };
}

export function url(path: string, query: Record<string, string> = {}): string {
  return `${path}?${new URLSearchParams({ ...query, token })}`;
}

async function send(address: string, request: RequestInit): Promise<Response> {
  const response = await fetch(address, request).catch(() => {
    request.signal?.throwIfAborted();
    throw new Failure({ message: "The server does not answer.", help: "check that tine serve is running" });
  });
  if (response.headers.has("tine-failed")) throw new Failure(await response.json());
  if (!response.ok) throw new Failure({ message: await response.text() });
  return response;
}

export async function get<T>(route: string, query: Record<string, string> = {}): Promise<T> {
  return (await send(url(`api/${route}`, query), {})).json();
}

export function post(route: string, body: unknown, signal: AbortSignal | null = null): Promise<Response> {
  const headers = { "content-type": "application/json" };
  return send(url(`api/${route}`), { method: "POST", headers, body: JSON.stringify(body), signal });
}

export interface Answer {
  columns: [name: string, isNumber: boolean][];
  rows: (string | null)[][];
  cut: boolean;
  tag: string | null;
}

export type Row = Record<string, string | null | undefined>;

export async function query(sql: string, signal: AbortSignal | null = null): Promise<Answer> {
  return (await post("sql", { sql }, signal)).json();
}

/** Unlike `query`, it may change the store. */
export async function execute(sql: string, signal: AbortSignal | null = null): Promise<Answer> {
  return (await post("sql", { sql, writes: true }, signal)).json();
}

export async function columnsOf(sql: string): Promise<string[]> {
  return (await query(`SELECT * FROM ${subquery(sql)} LIMIT 0`)).columns.map(([name]) => name);
}

export function records({ columns, rows }: Answer): Row[] {
  return rows.map((cells) => Object.fromEntries(columns.map(([name], index) => [name, cells[index]])));
}

export async function download(route: string, body: unknown, file: string): Promise<void> {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await post(route, body)).blob());
  link.download = file;
  link.click();
  URL.revokeObjectURL(link.href);
}
