CREATE FUNCTION thread_calls(feed text) RETURNS TABLE AS $$
  -- A feed's intervals without the async ones, which are lifetimes and not work
  SELECT * FROM intervals
  WHERE feed = $1 AND feedlet IN (SELECT feedlet FROM feedlets WHERE feed = $1 AND kind <> 'async')
$$;

CREATE FUNCTION hot_spots(feed text) RETURNS TABLE AS $$
  -- Where the time went: each name's own time, without that of the calls inside it
  SELECT name, count(*) AS calls, sum(self_dur) AS self_dur,
         sum(self_dur)::double precision / nullif(sum(sum(self_dur)) OVER (), 0) AS share,
         sum(dur) AS total_dur, max(dur) AS max_dur
  FROM thread_calls($1) GROUP BY name ORDER BY 3 DESC, name
$$;

CREATE FUNCTION self_time(feed text) RETURNS TABLE AS $$
  -- The time that each thread spent in each name, without that of the calls inside it
  SELECT feedlet, thread, name, count(*) AS calls, sum(self_dur) AS self_dur
  FROM thread_calls($1) GROUP BY feedlet, thread, name ORDER BY 5 DESC, feedlet, name
$$;

CREATE FUNCTION latency(calls TABLE) RETURNS TABLE AS $$
  -- The median, the tail and the total of dur for each name
  SELECT name, count(*) AS count, percentile_cont(dur, 0.5) AS median_dur,
         percentile_cont(dur, 0.9) AS p90_dur, percentile_cont(dur, 0.99) AS p99_dur,
         max(dur) AS max_dur, sum(dur) AS total_dur
  FROM calls GROUP BY name ORDER BY total_dur DESC, name
$$;

CREATE FUNCTION outliers(feed text, factor double precision DEFAULT 10, min_calls bigint DEFAULT 20)
RETURNS TABLE AS $$
  -- Intervals that took over factor times the median of their name, greatest excess first
  WITH calls AS (SELECT * FROM thread_calls($1) WHERE NOT unfinished),
       usual AS (SELECT name, approx_median(dur::double precision) AS median_dur FROM calls
                 GROUP BY name HAVING count(*) >= min_calls)
  SELECT feed, thread, calls.name, ts, dur, median_dur, dur / median_dur AS ratio
  FROM usual JOIN calls ON calls.name = usual.name
  WHERE median_dur > 0 AND dur > factor * median_dur
  ORDER BY dur - median_dur DESC, ts
$$;

CREATE FUNCTION counters(feed text) RETURNS TABLE AS $$
  -- Each counter's range, its time-weighted mean and its last value
  SELECT feedlet, name, count(*) AS samples, min(value) AS min,
         coalesce(sum(value * dur) / nullif(sum(dur), 0), avg(value)) AS mean,
         max(value) AS max, last_value(value ORDER BY ts) AS last
  FROM to_intervals((SELECT feedlet, name, ts, seq, value FROM samples WHERE feed = $1),
                    by => (feedlet, name))
  GROUP BY feedlet, name ORDER BY name, feedlet
$$;

CREATE FUNCTION hot_frames(feed text, kind text DEFAULT 'cpu') RETURNS TABLE AS $$
  -- The functions that were on top of the sampled stacks
  SELECT leaf AS name, sum(weight) AS samples,
         sum(weight)::double precision / nullif(sum(sum(weight)) OVER (), 0) AS share
  FROM stacks WHERE feed = $1 AND kind = $2
  GROUP BY leaf ORDER BY 2 DESC, name
$$;

CREATE FUNCTION earlier_runs(feed text, label text DEFAULT 'branch=main', runs bigint DEFAULT 20)
RETURNS TABLE AS $$
  -- The last feeds with this label that were ingested before the given one
  SELECT feed, ingested FROM feeds
  WHERE labels ->> split_part(label, '=', 1) = substr(label, strpos(label, '=') + 1)
    AND ingested < (SELECT ingested FROM feeds WHERE feed = $1)
  ORDER BY ingested DESC LIMIT runs
$$;

CREATE FUNCTION noise_bound(
  history TABLE, deviations double precision DEFAULT 4, slack double precision DEFAULT 0.05,
  min_runs bigint DEFAULT 5
) RETURNS TABLE AS $$
  -- The most that a new value may be, given the earlier ones; NULL if those are too few
  WITH centre AS (SELECT median(value::double precision) AS usual FROM history),
       -- The median deviation, scaled to a normal distribution's: a few bad runs do not widen it.
       spread AS (SELECT count(value) AS runs, min(usual) AS usual,
                         1.4826 * median(abs(value - usual)) AS noise
                  FROM history CROSS JOIN centre)
  SELECT runs, usual, noise,
         CASE WHEN runs >= min_runs THEN usual + greatest(deviations * noise, slack * abs(usual)) END
           AS bound
  FROM spread
$$;

CREATE FUNCTION regression(
  feed text, name text, percentile double precision DEFAULT 0.99, label text DEFAULT 'branch=main',
  runs bigint DEFAULT 20, deviations double precision DEFAULT 4, slack double precision DEFAULT 0.05,
  min_runs bigint DEFAULT 5
) RETURNS TABLE AS $$
  -- A percentile of a name's durations in one run, beside the bound that earlier runs set for it
  WITH calls AS (SELECT feed, dur FROM intervals WHERE name = $2),
       this AS (SELECT percentile_cont(dur, percentile) AS value FROM calls WHERE feed = $1),
       earlier AS (SELECT percentile_cont(dur, percentile) AS value FROM calls
                   WHERE feed IN (SELECT feed FROM earlier_runs($1, label, $5)) GROUP BY feed)
  SELECT round(value)::bigint AS value, round(bound)::bigint AS bound,
         round(usual)::bigint AS usual, round(noise)::bigint AS noise, runs
  FROM this CROSS JOIN noise_bound(earlier, deviations, slack, min_runs)
$$;
