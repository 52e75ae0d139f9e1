CREATE FUNCTION gpu_work(feed text) RETURNS TABLE AS $$
  -- What ran on each GPU, as compute, communication (NCCL and RCCL kernels) or memory
  SELECT feed, (args ->> 'device')::bigint AS device, ts, dur, name,
         CASE WHEN category <> 'kernel' THEN 'memory'
              WHEN name ~* '^(void )?[nr]ccl' THEN 'communication' ELSE 'compute' END AS kind
  FROM intervals WHERE feed = $1 AND category IN ('kernel', 'gpu_memcpy', 'gpu_memset')
$$;

CREATE FUNCTION gpu_idle(feed text) RETURNS TABLE AS $$
  -- The gaps between each GPU's first work and its last
  SELECT * FROM interval_gaps(gpu_work($1), by => (feed, device))
$$;

CREATE FUNCTION exposed_communication(feed text) RETURNS TABLE AS $$
  -- When a GPU communicated and computed nothing meanwhile
  SELECT * FROM interval_subtract(
    interval_union((SELECT * FROM gpu_work($1) WHERE kind = 'communication'), by => (feed, device)),
    (SELECT * FROM gpu_work($1) WHERE kind = 'compute'), by => (feed, device))
$$;

CREATE FUNCTION gpu_time(feed text) RETURNS TABLE AS $$
  -- Each GPU's time by kind of work, with its idle time and the communication that compute did not hide
  WITH parts AS (
    SELECT device, kind, ts, dur FROM interval_union(gpu_work($1), by => (device, kind))
    UNION ALL SELECT device, 'idle', ts, dur FROM gpu_idle($1)
    UNION ALL SELECT device, 'exposed', ts, dur FROM exposed_communication($1))
  SELECT device, max(ts + dur) - min(ts) AS span_dur,
         sum(CASE kind WHEN 'compute' THEN dur ELSE 0 END) AS compute_dur,
         sum(CASE kind WHEN 'memory' THEN dur ELSE 0 END) AS memory_dur,
         sum(CASE kind WHEN 'communication' THEN dur ELSE 0 END) AS communication_dur,
         sum(CASE kind WHEN 'exposed' THEN dur ELSE 0 END) AS exposed_dur,
         sum(CASE kind WHEN 'idle' THEN dur ELSE 0 END) AS idle_dur,
         sum(CASE kind WHEN 'idle' THEN dur ELSE 0 END)
           / nullif(max(ts + dur) - min(ts), 0)::double precision AS idle_share
  FROM parts GROUP BY device ORDER BY device
$$;
