WITH moment AS (
  SELECT feedlet,
         max(state) FILTER (WHERE ts <= $ts AND ts + dur > $ts) AS state,
         max(state_group) FILTER (WHERE ts <= $ts AND ts + dur > $ts) AS state_group,
         max(ts) FILTER (WHERE ts <= $ts AND ts + dur > $ts) AS state_ts,
         max(ts + dur) FILTER (WHERE ts <= $ts AND ts + dur > $ts) AS state_end,
         max(ts + dur) FILTER (WHERE ts + dur <= $ts AND state_group = 'running') AS ran_until
  FROM public.states WHERE feed = $feed GROUP BY feedlet
),
ranked AS (
  SELECT feedlet, frames, ts, kind,
         -- A thread that does not run keeps the stack with which it stopped.
         CASE WHEN state_group <> 'running' AND kind = 'wait'
                   AND ts >= coalesce(ran_until, ts) AND ts <= $ts THEN 0
              WHEN state_group = 'running' AND kind = 'cpu' AND ts >= state_ts AND ts < state_end THEN 0
              WHEN (ts >= state_ts AND ts < state_end) OR ts = $ts THEN 1
              WHEN ts <= $ts THEN 2 END AS rank
  FROM asof_join(
    (SELECT feedlet, ts, frames, kind FROM public.stacks WHERE feed = $feed),
    (SELECT *, -9223372036854775807 AS ts, 0 AS value FROM moment), by => feedlet)
),
candidates AS (
  SELECT feedlet, frames, ts, kind, rank FROM ranked WHERE rank IS NOT NULL
  UNION ALL
  SELECT feedlet, array_agg(name ORDER BY depth DESC, id DESC), 0 + $ts, 'calls', 3
  FROM public.intervals WHERE feed = $feed AND ts <= $ts AND ts + dur > $ts GROUP BY feedlet
),
chosen AS (
  SELECT feedlet, min(rank) AS rank,
         first_value(frames ORDER BY rank, abs(ts - $ts), ts, kind) AS frames,
         first_value(ts ORDER BY rank, abs(ts - $ts), ts, kind) AS stack_ts,
         first_value(kind ORDER BY rank, abs(ts - $ts), ts, kind) AS stack_kind
  FROM candidates GROUP BY feedlet
)
SELECT feed, names.feedlet, thread, state, state_group, state_ts, state_end - state_ts AS state_dur,
       CASE WHEN lower($mode) = 'top' THEN array_slice(frames, 1, 1) ELSE frames END AS frames,
       stack_ts, $ts - stack_ts AS stack_age, stack_kind, rank <> 2 AS explains
FROM thread_names($feed) AS names
LEFT JOIN moment ON moment.feedlet = names.feedlet
LEFT JOIN chosen ON chosen.feedlet = names.feedlet
WHERE (state IS NOT NULL OR (moment.feedlet IS NULL AND frames IS NOT NULL))
  AND (lower($mode) <> 'user' OR outermost_own_frame(frames, $own) IS NOT NULL)
