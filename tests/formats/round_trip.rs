//! Compares a feed with one that was read from its export.

use crate::support::Tine;

/// Everything but the numbers of feedlets and intervals, which a copy works out anew.
const CONTENTS: [&str; 8] = [
    "SELECT i.ts, i.dur, i.name, i.category, i.depth, i.self_dur, i.unfinished, i.args, i.thread, p.ts AS parent_ts, p.name AS parent
     FROM (SELECT * FROM intervals WHERE feed = $) i LEFT JOIN (SELECT * FROM intervals WHERE feed = $) p ON i.parent_id = p.id",
    "SELECT ts, time, name, category, args, thread FROM events WHERE feed = $",
    "SELECT ts, name, value, thread FROM samples WHERE feed = $",
    "SELECT ts, dur, state, cpu, unfinished, thread, w.name
     FROM (SELECT * FROM states WHERE feed = $) s LEFT JOIN (SELECT * FROM feedlets WHERE feed = $) w ON s.waker = w.feedlet",
    "SELECT ts, frames, weight, kind, thread FROM stacks WHERE feed = $",
    "SELECT f.name, a.ts, a.dur, a.depth, a.thread, b.ts AS b_ts, b.dur AS b_dur, b.depth AS b_depth, b.thread AS b_thread
     FROM (SELECT * FROM flows WHERE feed = $) f
     JOIN (SELECT * FROM intervals WHERE feed = $) a ON a.id = from_id JOIN (SELECT * FROM intervals WHERE feed = $) b ON b.id = to_id",
    "SELECT DISTINCT name, kind, process, pid, tid FROM feedlets WHERE feed = $ AND feedlet IN (
       SELECT feedlet FROM intervals WHERE feed = $ UNION SELECT feedlet FROM samples WHERE feed = $)",
    "SELECT type_space, clock FROM feeds WHERE feed = $",
];

#[track_caller]
pub fn assert_equal(tine: &Tine, original: &str, copy: &str, what: &str) {
    let [original, copy] = [original, copy].map(|feed| {
        let mut rows = tine.rows(&CONTENTS.join(";").replace('$', &format!("'{feed}'")));
        rows.sort_unstable();
        rows
    });
    let difference = original
        .iter()
        .zip(&copy)
        .find(|(original, copy)| original != copy);
    assert_eq!(difference, None, "{what}");
    assert_eq!(original.len(), copy.len(), "{what}");
}
