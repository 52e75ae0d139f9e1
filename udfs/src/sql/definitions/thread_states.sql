-- Unlike a hash join, this never holds the states.
SELECT feed, feedlet, thread, ts, dur, state, state_group, cpu, waker, unfinished
FROM asof_join(
  (SELECT feed, feedlet, ts, dur, state, state_group, cpu, waker, unfinished
   FROM public.states WHERE feed = $feed),
  (SELECT feedlet, thread, -9223372036854775807 AS ts, 0 AS value FROM thread_names($feed)),
  by => feedlet)
