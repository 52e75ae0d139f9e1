WITH threads AS (
  SELECT feed, feedlet, name,
         -- Made up by Tine, Java or Python, or inherited from the process.
         name ~ '^([Tt]hread[ -]?[0-9]*|<\.\.\.>|:[0-9]+|)$'
           OR coalesce(name = process AND tid <> pid, false) AS is_unnamed
  FROM public.feedlets WHERE feed = $feed
),
sightings AS (
  SELECT feedlet, outermost_own_frame(frames, NULL) AS name, 0 AS depth, weight
  FROM public.stacks WHERE feed = $feed
    AND feedlet IN (SELECT feedlet FROM threads WHERE is_unnamed)
  UNION ALL
  SELECT feedlet, outermost_own_frame(ARRAY[name], NULL), depth + 1, dur
  FROM public.intervals WHERE feed = $feed AND depth < 4
    AND feedlet IN (SELECT feedlet FROM threads WHERE is_unnamed)
),
starts AS (
  -- What most stacks start with, since one that was cut short lacks its start.
  SELECT feedlet, first_value(name ORDER BY depth, weight DESC, name)
                  FILTER (WHERE name IS NOT NULL AND (depth > 0 OR weight >= total / 2)) AS name
  FROM (SELECT feedlet, name, depth, sum(weight) AS weight,
               sum(sum(weight)) OVER (PARTITION BY feedlet, depth) AS total
        FROM sightings GROUP BY feedlet, name, depth)
  GROUP BY feedlet
)
SELECT feed, threads.feedlet,
       coalesce(CASE WHEN is_unnamed THEN short_name(starts.name) END, threads.name) AS thread,
       threads.name AS recorded_name
FROM threads LEFT JOIN starts ON threads.feedlet = starts.feedlet
