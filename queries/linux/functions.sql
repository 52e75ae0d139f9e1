CREATE FUNCTION run_queue_waits(feed text) RETURNS TABLE AS $$
  -- Each time that a thread was ready to run and had no processor
  SELECT feed, feedlet, thread, ts, dur, waker FROM states
  WHERE feed = $1 AND state = 'runnable' AND NOT unfinished
$$;

CREATE FUNCTION scheduling_latency(feed text) RETURNS TABLE AS $$
  -- How long each thread waited for a processor
  WITH totals AS (SELECT feedlet, count(*) AS waits, percentile_cont(dur, 0.5) AS median_dur,
                         percentile_cont(dur, 0.99) AS p99_dur, max(dur) AS max_dur, sum(dur) AS total_dur
                  FROM run_queue_waits($1) GROUP BY feedlet)
  SELECT feedlet, thread, waits, median_dur, p99_dur, max_dur, total_dur
  FROM totals JOIN thread_names($1) USING (feedlet) ORDER BY total_dur DESC, feedlet
$$;

CREATE FUNCTION on_cpu(feed text) RETURNS TABLE AS $$
  -- Each time that a thread ran, with its processor and its process
  SELECT states.feed, states.feedlet, thread, process, pid, cpu, ts, dur
  FROM feedlets JOIN states ON states.feedlet = feedlets.feedlet
  WHERE states.feed = $1 AND feedlets.feed = $1 AND state_group = 'running'
$$;

CREATE FUNCTION cpu_use(feed text) RETURNS TABLE AS $$
  -- The share of the trace for which each processor ran a thread
  SELECT cpu, sum(dur) AS busy_dur,
         sum(dur) / (SELECT nullif(end_ts - start_ts, 0)::double precision FROM feeds WHERE feed = $1)
           AS share,
         count(*) AS slices, count(DISTINCT feedlet) AS threads
  FROM on_cpu($1) WHERE cpu IS NOT NULL GROUP BY cpu ORDER BY cpu
$$;

CREATE FUNCTION cpu_by_process(feed text) RETURNS TABLE AS $$
  -- Each process's share of all processor time; a thread of no known process stands alone
  SELECT coalesce(process, min(thread)) AS process, pid, count(DISTINCT feedlet) AS threads,
         sum(dur) AS cpu_dur, sum(dur)::double precision / nullif(sum(sum(dur)) OVER (), 0) AS share
  FROM on_cpu($1)
  GROUP BY on_cpu.process, pid, CASE WHEN pid IS NULL THEN feedlet END ORDER BY 4 DESC, 1
$$;
