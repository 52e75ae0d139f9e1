ASSERT EXISTS (SELECT * FROM states WHERE feed = :feed) AS 'Threads';

-- JFR shows a thread as running unless it saw a wait end, so one that seldom changes tells little.
CREATE TEMP TABLE active AS
SELECT feedlet, thread, sum(dur) FILTER (WHERE state_group = 'running') AS ran_for_dur,
       sum(share) FILTER (WHERE state_group = 'running') AS running_share,
       sum(share) FILTER (WHERE state_group = 'waiting') AS waiting_share,
       sum(share) FILTER (WHERE state_group = 'blocked') AS blocked_share,
       sum(share) FILTER (WHERE state_group = 'sleeping') AS sleeping_share
FROM thread_summary(:feed) GROUP BY feedlet, thread HAVING sum(count) >= 10
ORDER BY sum(dur) FILTER (WHERE state_group IN ('running', 'blocked')) DESC NULLS LAST, feedlet LIMIT 12;

-- Thread states
-- Of the threads that changed state often, the twelve that ran or were blocked longest.
COPY (SELECT * FROM thread_states(:feed) WHERE feedlet IN (SELECT feedlet FROM active))
TO 'threads.svg' (FIGURE threadmap, WIDTH 920);

SELECT thread, ran_for_dur, running_share, waiting_share, blocked_share, sleeping_share FROM active
ORDER BY ran_for_dur DESC NULLS LAST, feedlet;

-- Where threads stopped
-- By the innermost function of your own. Waits for locks come first, since the others may be idle time.
SELECT state, site AS "function", count(DISTINCT feedlet) AS threads, count(*) AS waits,
       sum(dur) AS total_dur, max(dur) AS longest_dur, first_value(ts ORDER BY dur DESC, ts) AS its_ts
FROM waits(:feed) WHERE site IS NOT NULL GROUP BY state_group, state, site
ORDER BY state_group = 'blocked' DESC, total_dur DESC, site, state LIMIT 12;

-- What the blocked threads waited for
-- The 100 longest waits for a monitor, traced to the threads that handed it on. JFR names only
-- the last owner, which may not have held the monitor throughout.
SELECT monitor, thread, state, site AS "function", waits, dur AS delay_dur FROM contention(:feed)
ORDER BY dur DESC, thread LIMIT 8;
