ASSERT true AS 'What changed';

-- Paths, ranked
-- The change is in a path's own time, for each run. Growth sets it against the time in a, and
-- names the rounds of a loop where those hold most of it.
RANKED;

-- Differential flame graph
COPY (SELECT * FROM differences) TO 'flames.svg' (FIGURE flamegraph, WIDTH 920);

-- Calls that appeared or vanished
SELECT verdict, name, count_a, count_b, path FROM differences
WHERE verdict IN ('appeared', 'vanished') ORDER BY rank;

-- Where the runs first part
SELECT parting, parting_ts_a AS a_ts, parting_ts_b AS b_ts, path FROM differences WHERE parting IS NOT NULL;

ASSERT (SELECT count(*) FROM feeds WHERE feed IN (:a) OR feed IN (:b)) > 2 AS 'The runs';

-- The length of each run
COPY (
  SELECT CASE WHEN feed IN (:a) THEN 'a' ELSE 'b' END AS name, end_ts - start_ts AS dur
  FROM feeds WHERE feed IN (:a) OR feed IN (:b)
) TO 'lengths.svg' (FIGURE histogram, PERCENTILES 'none', COLORS 'a=sky, b=orange', WIDTH 920, HEIGHT 240);
