SELECT feed, class_of(name) AS class, name, count(*) AS count, sum(dur) AS dur,
       sum(self_dur) AS self_dur, min(dur) AS min_dur, max(dur) AS max_dur
FROM calls GROUP BY feed, name
