CREATE FUNCTION waits(feed text) RETURNS TABLE AS $$
  -- Each time that a thread stopped, with its stack and the innermost function of your own there
  WITH stops AS (SELECT * FROM thread_states($1)
                 WHERE state_group <> 'running' AND state <> 'runnable' AND dur > 0),
       seen AS (SELECT feedlet, ts, frames, 0 AS value FROM stacks WHERE feed = $1 AND kind = 'wait'),
       -- An earlier stack is that of another wait.
       placed AS (SELECT feed, feedlet, thread, ts, dur, state, state_group, waker,
                         CASE WHEN ts_b = ts THEN frames END AS frames
                  FROM asof_join(stops, seen, by => feedlet))
  SELECT *, outermost_own_frame(array_reverse(frames), NULL) AS site FROM placed
$$;

CREATE FUNCTION contention(feed text, longest bigint DEFAULT 100) RETURNS TABLE AS $$
  -- What the threads on the critical paths of the longest waits for Java monitors were doing
  WITH entries AS (SELECT * FROM intervals WHERE feed = $1 AND name = 'jdk.JavaMonitorEnter'
                   ORDER BY dur DESC, id LIMIT longest),
       path AS (SELECT call_id, feedlet, thread, ts, dur, state FROM critical_path(entries))
  SELECT monitor, thread, state, site, count(DISTINCT call_id) AS waits, sum(dur) AS dur
  FROM (SELECT id AS call_id, args ->> 'monitorClass' AS monitor FROM entries)
  JOIN interval_join(path, (SELECT feedlet, ts, dur, site FROM waits($1)), by => feedlet, kind => 'left')
    USING (call_id)
  GROUP BY monitor, feedlet, thread, state, site ORDER BY 6 DESC, 1, 2, 3, 4
$$;
