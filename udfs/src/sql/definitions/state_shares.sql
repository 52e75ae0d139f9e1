WITH step AS (
  -- Its nanoseconds, however it is written: the step that holds -1 starts that long before 0.
  SELECT -min(ts) AS ns FROM resample((SELECT unnest(ARRAY[-1, 0]) AS ts, 0 AS value), $step)
),
buckets AS (
  SELECT ts, ts AS bucket, (SELECT ns FROM step) AS dur
  FROM resample((SELECT unnest(ARRAY[start_ts, end_ts]) AS ts, 0 AS value
                 FROM public.feeds WHERE feed = $feed), $step)
),
totals AS (
  SELECT feedlet, bucket, state, state_group, sum(dur)::bigint AS dur
  FROM interval_join(
    (SELECT feedlet, ts, dur, state, state_group FROM public.states WHERE feed = $feed AND dur > 0),
    buckets, kind => 'left')
  GROUP BY feedlet, bucket, state, state_group
)
SELECT feed, feedlet, thread, ts, state, state_group, dur, dur::double / (SELECT ns FROM step)::double AS share
FROM asof_join(
  (SELECT feedlet, bucket AS ts, state, state_group, dur FROM totals),
  (SELECT feed, feedlet, thread, -9223372036854775807 AS ts, 0 AS value FROM thread_names($feed)),
  by => feedlet)
