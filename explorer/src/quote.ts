// All text that goes into SQL passes through one of these, and so stays text.

export function text(value: string): string {
  return `'${value.replaceAll("'", "''")}'`;
}

export function identifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export function whole(value: string | number | bigint): string {
  return BigInt(value).toString();
}

/** The line breaks keep a trailing comment from swallowing the parenthesis. */
export function subquery(sql: string): string {
  const query = sql.trim().replace(/;$/, "");
  return /\n|--/.test(query) ? `(\n${query}\n)` : `(${query})`;
}

export function union(queries: string[]): string {
  return queries
    .map((sql) => (queries.length > 1 ? `SELECT * FROM ${subquery(sql)}` : sql))
    .join("\nUNION ALL BY NAME ");
}
