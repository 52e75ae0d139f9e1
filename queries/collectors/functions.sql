CREATE FUNCTION gc_pauses(feed text) RETURNS TABLE AS $$
  -- When a collector stopped the program: in a JVM, in V8, or as a TuningFork feed's beats
  SELECT feed, feedlet, thread, ts, dur, name, args FROM intervals
  WHERE feed = $1
    AND name IN ('jdk.GCPhasePause', 'MinorGC', 'MajorGC', 'V8.GCIncrementalMarking', 'Beat')
$$;

CREATE FUNCTION mmu_curve(pauses TABLE) RETURNS TABLE AS $$
  -- Minimum mutator utilization for 40 widths a decade, from 0.1 ms to 100 s or the whole run
  SELECT width, value, ts
  FROM mmu(pauses, (SELECT array_agg(round(1e5 * 10 ^ (n / 40.0))) FROM generate_series(0, 240) AS t(n)))
  WHERE value IS NOT NULL ORDER BY width
$$;

CREATE FUNCTION heap_used(feed text) RETURNS TABLE AS $$
  -- The bytes in use, as a sample stream for each heap; V8 has a heap for each thread
  WITH v8 AS (SELECT * FROM intervals WHERE feed = $1 AND name IN ('MinorGC', 'MajorGC'))
  SELECT * FROM (
    SELECT 0 AS heap, ts, (args ->> 'heapUsed')::double precision AS value
    FROM events WHERE feed = $1 AND name = 'jdk.GCHeapSummary'
    UNION ALL SELECT feedlet, ts, (args ->> 'usedHeapSizeBefore')::double precision FROM v8
    UNION ALL SELECT feedlet, ts + dur, (args ->> 'usedHeapSizeAfter')::double precision FROM v8
    UNION ALL SELECT 0, ts, value FROM samples WHERE feed = $1 AND name = 'Allocated Memory')
  WHERE value IS NOT NULL
$$;

CREATE FUNCTION allocated(feed text) RETURNS TABLE AS $$
  -- The bytes allocated so far: the feed's own count, else what the heap grew by between collections
  WITH steps AS (SELECT ts, value - lag(value) OVER (PARTITION BY heap ORDER BY ts) AS growth
                 FROM heap_used($1)),
       either AS (SELECT ts, value, true AS counted FROM samples WHERE feed = $1 AND name = 'Total Allocated'
                  UNION ALL SELECT ts, sum(coalesce(growth, 0)) OVER (ORDER BY ts), false FROM steps
                  WHERE growth IS NULL OR growth > 0)
  SELECT ts, value FROM (SELECT *, bool_or(counted) OVER () AS has_count FROM either)
  WHERE counted = has_count
$$;

CREATE FUNCTION allocation_rate(feed text, width duration DEFAULT '100ms') RETURNS TABLE AS $$
  -- Bytes allocated per second, as a mean over the width around each sample
  WITH rate AS (SELECT ts, derivative(value) OVER (ORDER BY ts) AS value FROM allocated($1))
  SELECT ts, convolve(value, width, 'triangle') OVER (ORDER BY ts) AS value
  FROM rate WHERE value IS NOT NULL
$$;
