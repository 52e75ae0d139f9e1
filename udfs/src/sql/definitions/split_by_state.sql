SELECT * EXCLUDE ("own state", "own group", "is paused"),
       CASE WHEN "is paused" THEN 'paused' ELSE coalesce("own state", 'unknown') END AS state,
       CASE WHEN "is paused" THEN 'paused' ELSE coalesce("own group", 'unknown') END AS state_group
FROM interval_join(
  interval_join(
    calls,
    (SELECT feed, feedlet, ts, dur, state AS "own state", state_group AS "own group"
     FROM public.states WHERE dur > 0),
    by => (feed, feedlet), kind => 'left'),
  (SELECT feed, ts, dur, true AS "is paused" FROM interval_union(pauses, by => feed) WHERE dur > 0),
  by => feed, kind => 'left')
