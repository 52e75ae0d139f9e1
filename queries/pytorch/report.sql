ASSERT (SELECT type_space = 'pytorch' FROM feeds WHERE feed = :feed) AS 'PyTorch';

-- GPU time
-- From each GPU's first work to its last. Exposed is the communication that no compute hid; both
-- are zero where no NCCL kernel ran.
SELECT device AS gpu, span_dur, compute_dur, memory_dur, communication_dur, exposed_dur,
       idle_dur, idle_share AS idle_of_span_share
FROM gpu_time(:feed);

-- Over time
-- How busy each kind of work kept the GPU, and when it stood idle.
COPY (
  SELECT ts, dur, 'GPU ' || device || ' ' || kind AS name FROM gpu_work(:feed)
  UNION ALL SELECT ts, dur, 'GPU ' || device || ' idle' FROM gpu_idle(:feed)
) TO 'gpu.svg' (FIGURE heatmap, WIDTH 920);

-- Steps
-- The profiler's steps on the processor, and the GPU time lost during each, summed over GPUs.
WITH steps AS (SELECT ts, dur, name AS step, ts AS step_ts, dur AS step_dur FROM intervals
               WHERE feed = :feed AND category = 'user_annotation' AND name LIKE 'ProfilerStep#%'),
     lost AS (SELECT ts, dur, true AS idle FROM gpu_idle(:feed)
              UNION ALL SELECT ts, dur, false FROM exposed_communication(:feed))
SELECT step, step_dur AS dur, sum(dur) FILTER (WHERE idle) AS gpu_idle_dur,
       sum(dur) FILTER (WHERE NOT idle) AS exposed_communication_dur
FROM interval_join(steps, lost, kind => 'left')
GROUP BY step, step_ts, step_dur ORDER BY step_ts LIMIT 20;

-- Gaps by length
-- Gaps of a few microseconds are the cost of launching kernels; fewer, larger kernels or CUDA graphs
-- remove them. Long ones mean that the processor did not keep up.
SELECT CASE WHEN dur < '10us' THEN 'under 10 µs' WHEN dur < '100us' THEN '10 to 100 µs'
            WHEN dur < '1ms' THEN '100 µs to 1 ms' ELSE '1 ms and more' END AS length,
       count(*) AS gaps, sum(dur) AS idle_dur,
       sum(dur)::double precision / nullif(sum(sum(dur)) OVER (), 0) AS share
FROM gpu_idle(:feed) GROUP BY 1 ORDER BY min(dur);

-- What the processor did while the GPU was idle
-- Outermost operators only. The rest of the idle time passed outside any operator.
WITH ops AS (SELECT id, parent_id, ts, dur, name FROM intervals WHERE feed = :feed AND category = 'cpu_op'),
     outermost AS (SELECT ts, dur, name FROM ops
                   WHERE NOT EXISTS (SELECT * FROM ops parent WHERE parent.id = ops.parent_id))
SELECT name AS operator, sum(dur) AS idle_dur,
       sum(dur) / (SELECT nullif(sum(dur), 0)::double precision FROM gpu_idle(:feed)) AS share
FROM interval_join(outermost, gpu_idle(:feed)) GROUP BY name ORDER BY 2 DESC, 1 LIMIT 8;

-- Kernels
-- The ten with the most GPU time.
SELECT name AS kernel, count(*) AS launches, sum(dur) AS total_dur,
       sum(dur)::double precision / nullif(sum(sum(dur)) OVER (), 0) AS share
FROM gpu_work(:feed) GROUP BY name ORDER BY 3 DESC, 1 LIMIT 10;
