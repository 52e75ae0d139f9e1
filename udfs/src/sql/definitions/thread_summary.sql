WITH totals AS (
  SELECT feedlet, state, state_group, sum(dur)::bigint AS dur, count(*) AS count, max(dur) AS max_dur
  FROM public.states WHERE feed = $feed AND dur > 0
  GROUP BY feedlet, state, state_group
)
SELECT feed, totals.feedlet, thread, state, state_group, dur,
       dur::double / (sum(dur) OVER (PARTITION BY totals.feedlet))::double AS share, count, max_dur
FROM totals JOIN thread_names($feed) AS names ON totals.feedlet = names.feedlet
