ASSERT (SELECT type_space = 'linux' FROM feeds WHERE feed = :feed)
   AND EXISTS (SELECT * FROM states WHERE feed = :feed) AS 'Scheduling';

-- In brief
-- A wait is time in which a thread was ready to run, after a wake-up or a preemption, but had no processor.
SELECT cpu_time_dur, cpu_time_dur / nullif(end_ts - start_ts, 0)::double precision AS mean_processors_busy,
       waits, median_wait_dur, p99_wait_dur, longest_wait_dur
FROM (SELECT sum(dur) AS cpu_time_dur FROM on_cpu(:feed)),
     (SELECT count(*) AS waits, percentile_cont(dur, 0.5) AS median_wait_dur,
             percentile_cont(dur, 0.99) AS p99_wait_dur, max(dur) AS longest_wait_dur
      FROM run_queue_waits(:feed)),
     (SELECT start_ts, end_ts FROM feeds WHERE feed = :feed);

-- Processors
-- How busy each was, over time and in all.
COPY (SELECT ts, dur, 'CPU ' || cpu AS name FROM on_cpu(:feed) WHERE cpu IS NOT NULL)
TO 'processors.svg' (FIGURE heatmap, WIDTH 920);

SELECT * FROM cpu_use(:feed);

-- Who used them
SELECT * FROM cpu_by_process(:feed) ORDER BY cpu_dur DESC, process LIMIT 10;

-- Scheduling latency
-- Every wait, and the threads that waited longest in all.
COPY (SELECT ts, dur FROM run_queue_waits(:feed) WHERE dur > 0)
TO 'waits.svg' (FIGURE histogram, LOG_X, PERCENTILES 'none', WIDTH 920, HEIGHT 300);

SELECT thread, waits, median_dur, p99_dur, max_dur, total_dur FROM scheduling_latency(:feed)
ORDER BY total_dur DESC, feedlet LIMIT 10;

-- The longest waits
-- With the thread that had most processor time meanwhile.
WITH worst AS (SELECT feedlet, ts, dur, ts AS wait_ts, dur AS wait_dur
               FROM run_queue_waits(:feed) ORDER BY dur DESC, ts LIMIT 5),
     rivals AS (SELECT feedlet, wait_ts, wait_dur, feedlet_b, sum(dur) AS ran
                FROM interval_join(worst, on_cpu(:feed), kind => 'left')
                GROUP BY feedlet, wait_ts, wait_dur, feedlet_b),
     names AS (SELECT * FROM thread_names(:feed))
SELECT waiter.thread, wait_dur, wait_ts,
       first_value(rival.thread ORDER BY feedlet_b IS NULL, ran DESC, feedlet_b) AS busiest_meanwhile
FROM rivals JOIN names waiter ON waiter.feedlet = rivals.feedlet
LEFT JOIN names rival ON rival.feedlet = feedlet_b
GROUP BY rivals.feedlet, waiter.thread, wait_ts, wait_dur ORDER BY wait_dur DESC, wait_ts;
