import { useEffect, useState } from "preact/hooks";
import { type Answer, type Problem, problemOf, query } from "../api";

/** A query's latest answer, which stays while the next is on its way. `stamp` changes with its rows. */
export function useAnswer(sql: string, stamp = ""): { answer?: Answer; problem?: Problem; isStale: boolean } {
  const [state, setState] = useState<{ sql?: string; stamp?: string; answer?: Answer; problem?: Problem }>({});
  // A live feed changes faster than some queries run, so a new stamp waits for the answer.
  const [asked, setAsked] = useState(stamp);
  if (state.stamp === asked && asked !== stamp) setAsked(stamp);
  useEffect(() => {
    const abort = new AbortController();
    query(sql, abort.signal).then(
      (answer) => setState({ sql, stamp: asked, answer }),
      (error) => abort.signal.aborted || setState({ sql, stamp: asked, problem: problemOf(error) }),
    );
    return () => abort.abort();
  }, [sql, asked]);
  return { ...state, isStale: state.sql !== sql };
}
