ASSERT EXISTS (SELECT * FROM gc_pauses(:feed)) AS 'Garbage collection';

-- The cost in brief
-- Pauses of different threads or processes count as pauses of the whole program.
SELECT pauses, paused_dur, paused_dur / nullif(end_ts - start_ts, 0)::double precision AS of_the_run_share,
       longest_pause_dur, allocated_bytes, allocation_bytes_per_second
FROM (SELECT count(*) AS pauses, max(dur) AS longest_pause_dur FROM gc_pauses(:feed)),
     (SELECT sum(dur) AS paused_dur FROM interval_union(gc_pauses(:feed))),
     (SELECT nullif(max(value) - min(value), 0) AS allocated_bytes,
             (max(value) - min(value)) * 1e9 / nullif(max(ts) - min(ts), 0) AS allocation_bytes_per_second
      FROM allocated(:feed)),
     (SELECT start_ts, end_ts FROM feeds WHERE feed = :feed);

-- Pauses
SELECT * FROM latency(gc_pauses(:feed));

COPY (SELECT feed, feedlet, thread, ts, dur, name FROM gc_pauses(:feed))
TO 'pauses.svg' (FIGURE histogram, PERCENTILES 'none', WIDTH 920, HEIGHT 320);

-- Why the JVM collected
SELECT args ->> 'name' AS collector, args ->> 'cause' AS cause, count(*) AS collections,
       sum((args ->> 'sumOfPauses')::bigint) AS paused_dur,
       max((args ->> 'longestPause')::bigint) AS longest_pause_dur
FROM intervals WHERE feed = :feed AND name = 'jdk.GarbageCollection'
GROUP BY 1, 2 ORDER BY 4 DESC, 1, 2;

-- Minimum mutator utilization
-- For each width of window, the least share of any such window that the program had to itself.
-- It is zero up to the longest pause; the sooner it rises, the more responsive the program can be.
COPY (SELECT width, value FROM mmu_curve(gc_pauses(:feed))) TO 'mmu.svg' (
  FIGURE timeseries, LOG_X, STYLE lines, UNIT '%', Y_MIN 0, Y_MAX 1, X_LABEL 'width of the window',
  WIDTH 920, HEIGHT 300);

-- Heap and allocation
-- Unless the trace counts allocation itself, it is the growth of the heap between collections.
COPY (
  SELECT ts, value, 'Heap in use' || CASE WHEN min(heap) OVER () = max(heap) OVER () THEN ''
                                          ELSE ', feedlet ' || heap END AS name,
         'Heap' AS panel, 'B' AS unit
  FROM heap_used(:feed)
  UNION ALL SELECT ts, value, 'Allocation rate', 'Allocation', 'B/s' FROM allocation_rate(:feed)
) TO 'heap.svg' (FIGURE timeseries, STYLE lines, Y_MIN 0, WIDTH 920);

-- What the JVM allocated
-- Estimated from its allocation samples.
SELECT CASE args ->> 'objectClass' WHEN '[B' THEN 'byte[]' WHEN '[C' THEN 'char[]' WHEN '[I' THEN 'int[]'
         WHEN '[J' THEN 'long[]' WHEN '[D' THEN 'double[]'
         ELSE regexp_replace(args ->> 'objectClass', '^\[L(.*);$', '\1[]') END AS class,
       sum((args ->> 'weight')::bigint) AS allocated_bytes,
       sum((args ->> 'weight')::double precision)
         / nullif(sum(sum((args ->> 'weight')::double precision)) OVER (), 0) AS share
FROM events WHERE feed = :feed AND name = 'jdk.ObjectAllocationSample'
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 8;
