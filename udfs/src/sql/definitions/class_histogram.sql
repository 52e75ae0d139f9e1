WITH uses AS (
  SELECT feed, coalesce((args ->> 'class'), class_of(name)) AS class, (args ->> 'object') AS object,
         1 AS count, self_dur, 0 AS collected
  FROM calls
  UNION ALL
  SELECT feed, (args ->> 'class'), (args ->> 'object'), 0, 0, 1 FROM public.events WHERE name = 'collected'
),
objects AS (
  SELECT feed, class, object, sum(count) AS count, sum(self_dur) AS self_dur, max(collected) AS collected
  FROM uses GROUP BY feed, class, object HAVING sum(count) > 0
)
SELECT feed, class, sum(count)::bigint AS count, sum(self_dur) AS self_dur, count(object) AS objects,
       count(object) FILTER (WHERE collected = 1) AS collected
FROM objects GROUP BY feed, class
