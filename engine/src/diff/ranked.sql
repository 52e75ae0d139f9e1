WITH changed AS (
  SELECT *, row_number() OVER (PARTITION BY verdict ORDER BY rank) AS place
  FROM differences WHERE verdict <> 'noise' OR (:is_few AND change <> 0)
), listed AS (
  SELECT *, regexp_replace(path, ' \([^()]*:\d+\)', '', 'g') AS plain_path, unit = 'ns' AS is_time
  FROM changed WHERE verdict <> 'noise' OR place <= 5 ORDER BY rank LIMIT :most
)
SELECT rank, verdict,
       CASE WHEN change > 0 THEN '+' ELSE '' END ||
       CASE WHEN is_time THEN format_duration(change) WHEN abs(change) = 1 THEN change || ' sample'
            ELSE change || ' samples' END AS change,
       coalesce(CASE WHEN is_time THEN format_duration(change_low) || ' to ' || format_duration(change_high)
                     ELSE change_low || ' to ' || change_high END, '') AS "interval",
       coalesce(CASE WHEN verdict <> 'noise' THEN round(100 * share)::bigint || '%' END, '') AS explains,
       coalesce(CASE WHEN growth > 0 THEN '+' ELSE '' END || round(100 * growth)::bigint || '%', '') ||
       coalesce(' in ' || rounds, '') AS growth,
       regexp_replace(round(count_a, 1) || CASE WHEN count_a = count_b THEN '' ELSE ' -> ' || round(count_b, 1) END,
                      '\.0\b', '', 'g') AS count,
       CASE WHEN length(plain_path) > 88 THEN '…' || right(plain_path, 87) ELSE plain_path END AS path
FROM listed ORDER BY rank
