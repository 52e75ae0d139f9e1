CREATE FUNCTION spans(feed text) RETURNS TABLE AS $$
  -- Each span with its service, its trace, and whether it ended in an error
  SELECT span.feed, coalesce(process, thread) AS service, span.name, ts, dur, self_dur, id, parent_id,
         args ->> 'trace_id' AS trace_id, coalesce(args ->> 'status_code' = 'error', false) AS failed, args
  FROM feedlets JOIN intervals span ON span.feedlet = feedlets.feedlet
  WHERE span.feed = $1 AND feedlets.feed = $1
$$;

CREATE FUNCTION service_requests(feed text) RETURNS TABLE AS $$
  -- The spans by which work entered a service: those with no parent in the same service
  SELECT * FROM spans($1) span
  WHERE NOT EXISTS (SELECT * FROM spans($1) parent
                    WHERE parent.id = span.parent_id AND parent.service = span.service)
$$;

CREATE FUNCTION service_latency(feed text) RETURNS TABLE AS $$
  -- The requests, errors and latency of each service
  SELECT service, count(*) AS requests, count(*) FILTER (WHERE failed) AS errors,
         percentile_cont(dur, 0.5) AS median_dur, percentile_cont(dur, 0.9) AS p90_dur,
         percentile_cont(dur, 0.99) AS p99_dur, max(dur) AS max_dur
  FROM service_requests($1) GROUP BY service ORDER BY p99_dur DESC, service
$$;

CREATE FUNCTION service_calls(feed text) RETURNS TABLE AS $$
  -- Which service called which, how often and for how long
  SELECT parent.service AS caller, span.service AS callee, count(*) AS calls,
         count(*) FILTER (WHERE span.failed) AS errors, sum(span.dur) AS total_dur
  FROM spans($1) parent JOIN spans($1) span ON span.parent_id = parent.id
  WHERE parent.service <> span.service GROUP BY 1, 2 ORDER BY 5 DESC, 1, 2
$$;
