ASSERT (SELECT format = 'tuningfork' FROM feeds WHERE feed = :feed) AS 'What the trace declares';

-- Event types
-- Those that the traced program describes in more words than their names.
SELECT * FROM (
  SELECT regexp_replace(name, '^((Feedlet )?Interval Start|Point|Bookmark): ', '') AS name, description
  FROM event_types WHERE feed = :feed AND name NOT LIKE '%Interval Stop: %')
WHERE description NOT IN ('', name, name || ' starting') ORDER BY name LIMIT 30;
