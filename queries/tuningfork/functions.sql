CREATE FUNCTION named_streams(feed text, names text) RETURNS TABLE AS $$
  -- The intervals, samples and events whose names are in a list with commas between
  SELECT * FROM (
    SELECT ts, dur, NULL::double precision AS value, name FROM intervals WHERE feed = $1
    UNION ALL SELECT ts, NULL, value, name FROM samples WHERE feed = $1
    UNION ALL SELECT ts, NULL, NULL, name FROM events WHERE feed = $1)
  WHERE strpos(',' || names || ',', ',' || name || ',') > 0
$$;
