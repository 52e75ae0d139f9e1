ASSERT true AS 'Where the time went';

-- Hot spots
-- Self time leaves out the calls inside a call. It is time on the clock, so it includes waiting,
-- and threads that run at once each count.
SELECT * FROM hot_spots(:feed) ORDER BY self_dur DESC, name LIMIT 12;

-- Durations
-- Every interval of the six names with the most self time among those that recur.
COPY (
  SELECT name, dur FROM thread_calls(:feed)
  WHERE dur > 0 AND name IN (
    SELECT name FROM hot_spots(:feed) WHERE calls >= 10 ORDER BY self_dur DESC, name LIMIT 6)
) TO 'durations.svg' (FIGURE histogram, LOG_X, PERCENTILES 'none', WIDTH 920, HEIGHT 320);

-- Outliers
-- Names with calls that took over ten times their median, and the worst of those calls.
SELECT name, count(*) AS outliers, min(median_dur) AS median_dur, max(dur) AS worst_dur,
       first_value(thread ORDER BY dur DESC, ts) AS its_thread,
       first_value(ts ORDER BY dur DESC, ts) AS its_ts
FROM outliers(:feed) GROUP BY name ORDER BY worst_dur DESC, name LIMIT 10;

-- Asynchronous operations
-- These overlap one another, so their time is not any thread's.
SELECT * FROM latency((
  SELECT name, dur FROM intervals
  WHERE feed = :feed AND feedlet IN (SELECT feedlet FROM feedlets WHERE feed = :feed AND kind = 'async')))
ORDER BY total_dur DESC, name LIMIT 8;

-- Sampled functions
-- What was on top of the stack when the processor was sampled.
SELECT * FROM hot_frames(:feed) ORDER BY samples DESC, name LIMIT 12;

ASSERT true AS 'Counters and events';

CREATE TEMP TABLE busiest AS
SELECT * FROM counters(:feed) ORDER BY max > min DESC, samples DESC, name, feedlet LIMIT 12;

-- Counters
-- Up to twelve, those with most samples first. The mean is weighted by time.
SELECT name, samples, min, mean, max, last FROM busiest;

COPY (
  SELECT ts, value, name, name AS panel
  FROM (SELECT name, min(feedlet) AS feedlet FROM counters(:feed) WHERE max > min
        GROUP BY name ORDER BY max(samples) DESC, name LIMIT 4) chosen
  JOIN samples USING (name, feedlet) WHERE feed = :feed
) TO 'counters.svg' (FIGURE timeseries, WIDTH 920);

-- Events
-- The ten most frequent.
SELECT name, count(*) AS count, count(DISTINCT feedlet) AS threads FROM events WHERE feed = :feed
GROUP BY name ORDER BY 2 DESC, name LIMIT 10;

ASSERT true AS 'Oddities in the source';

SELECT kind, count, explanation FROM anomalies WHERE feed = :feed ORDER BY count DESC, kind;
