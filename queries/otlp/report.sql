ASSERT (SELECT type_space = 'otlp' FROM feeds WHERE feed = :feed) AS 'Services';

-- Latency by service
-- A request is a span with no parent in its own service.
SELECT * FROM service_latency(:feed) ORDER BY p99_dur DESC, service LIMIT 20;

COPY (SELECT ts, dur AS value, service AS name FROM service_requests(:feed))
TO 'requests.svg' (FIGURE timeseries, STYLE points, UNIT ns, Y_MIN 0, Y_LABEL 'latency', WIDTH 920, HEIGHT 320);

-- Operations
-- Self time leaves out the time that a span's children cover.
SELECT service, name AS operation, count(*) AS spans, count(*) FILTER (WHERE failed) AS errors,
       percentile_cont(dur, 0.5) AS median_dur, percentile_cont(dur, 0.99) AS p99_dur,
       sum(self_dur) AS self_dur
FROM spans(:feed) GROUP BY service, name ORDER BY 7 DESC, 1, 2 LIMIT 15;

-- Calls between services
SELECT * FROM service_calls(:feed) ORDER BY total_dur DESC, caller, callee LIMIT 15;

-- Errors
SELECT service, name AS operation, args ->> 'status_message' AS message, count(*) AS count,
       min(trace_id) AS one_trace_id
FROM spans(:feed) WHERE failed GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3 LIMIT 10;

-- The slowest traces
-- With the span that had the most self time in each.
WITH slowest AS (SELECT trace_id, name, dur FROM spans(:feed) WHERE parent_id IS NULL
                 ORDER BY dur DESC, trace_id LIMIT 5)
SELECT slowest.trace_id, slowest.name AS root, slowest.dur, count(*) AS spans,
       first_value(span.name ORDER BY self_dur DESC, id) AS slowest_part, max(self_dur) AS its_self_time_dur
FROM slowest JOIN spans(:feed) span ON span.trace_id = slowest.trace_id
GROUP BY 1, 2, 3 ORDER BY 3 DESC, 1;
