WITH changes AS (
  SELECT feedlet, ts, state AS state_after, NULL AS state_before
  FROM public.states WHERE feed = $feed AND dur > 0
  UNION ALL
  SELECT feedlet, ts + dur, NULL, state
  FROM public.states WHERE feed = $feed AND dur > 0 AND NOT unfinished
),
nearest AS (
  SELECT feedlet, first_value(ts ORDER BY abs(ts - $ts), ts) AS change_ts,
         first_value(state_before ORDER BY abs(ts - $ts), ts, state_before) AS state_before,
         first_value(state_after ORDER BY abs(ts - $ts), ts, state_after) AS state_after
  FROM changes GROUP BY feedlet
),
around AS (
  SELECT feedlet,
         max(ts) FILTER (WHERE ts < change_ts) AS ts_before,
         first_value(frames ORDER BY ts DESC, kind) FILTER (WHERE ts < change_ts) AS frames_before,
         min(ts) FILTER (WHERE ts >= change_ts) AS ts_after,
         first_value(frames ORDER BY ts, kind DESC) FILTER (WHERE ts >= change_ts) AS frames_after
  FROM asof_join(
    (SELECT feedlet, ts, frames, kind FROM public.stacks WHERE feed = $feed),
    (SELECT feedlet, change_ts, -9223372036854775807 AS ts, 0 AS value FROM nearest), by => feedlet)
  GROUP BY feedlet
)
SELECT feed, names.feedlet, thread, change_ts, state_before, state_after,
       ts_before, frames_before, ts_after, frames_after
FROM thread_names($feed) AS names
JOIN nearest ON nearest.feedlet = names.feedlet
LEFT JOIN around ON around.feedlet = names.feedlet
