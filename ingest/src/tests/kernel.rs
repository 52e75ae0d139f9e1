use tine_schema::Table;

use super::load;

pub const FTRACE: &str = "\
# tracer: nop
   <idle>-0  (-----) [000] d..2 1.000010: sched_switch: prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=a b next_pid=7 next_prio=120
      a b-7  (    7) [000] ...1 1.000011: tracing_mark_write: trace_event_clock_sync: realtime_ts=1700000000000
      a b-7  (    7) [000] ...1 1.000012: tracing_mark_write: B|7|draw
      a b-7  (    7) [000] ...1 1.000013: tracing_mark_write: S|7|fetch|1
      a b-7  (    7) [000] d.h1 1.000014: irq_handler_entry: irq=5 name=disk
      a b-7  (    7) [000] d.h1 1.000015: sched_waking: comm=late pid=9 prio=120 target_cpu=001
      a b-7  (    7) [000] d.h1 1.000016: irq_handler_exit: irq=5 ret=handled
      a b-7  (    7) [000] d..2 1.000017: sched_waking: comm=c pid=8 prio=120 target_cpu=000
      a b-7  (    7) [000] d..2 1.000020: sched_switch: prev_comm=a b prev_pid=7 prev_prio=120 prev_state=D ==> next_comm=c next_pid=8 next_prio=120
        c-8  (    7) [000] ...1 1.000021: tracing_mark_write: F|7|fetch|1
        c-8  (    7) [000] ...1 1.000022: tracing_mark_write: C|7|queue|3
        c-8  (    7) [000] d..2 1.000025: sched_wakeup: a b:7 [120] success=1 CPU:000
        c-8  (    7) [000] d..2 1.000025: sched_blocked_reason: pid=7 iowait=0 caller=mutex_lock+0x10/0x20
CPU:0 [LOST 3 EVENTS]
        c-8  (    7) [000] d..2 1.000030: sched_switch: c:8 [120] R+ ==> a b:7 [120]
      a b-7  (    7) [000] ...1 1.000040: tracing_mark_write: E
";

#[test]
fn switches_and_wake_ups_are_states() {
    let feed = load(FTRACE);
    assert_eq!(feed.anomalies(), [("lost_events", 1)]);
    assert_eq!(
        feed.select(Table::States, "thread dur state cpu waker unfinished"),
        [
            "a b 10000 running 0 - false",
            "a b 5000 kernel_lock - - false",
            "a b 5000 runnable - c false",
            "a b 10000 running 0 - true",
            "late 25000 runnable - - true",
            "c 3000 runnable - a b false",
            "c 10000 running 0 - false",
            "c 10000 runnable - - true",
        ]
    );
    assert_eq!(
        feed.description.wall_offset,
        Some(1_700_000_000_000_000_000 - 1_000_011_000)
    );
}

#[test]
fn markers_interrupts_and_fields_land_in_their_tables() {
    let feed = load(FTRACE);
    assert_eq!(
        feed.select(Table::Intervals, "thread name dur args"),
        [
            "a b draw 28000 -",
            r#"CPU 0 disk 2000 {"name":"disk","irq":5,"ret":"handled"}"#,
            "async fetch 8000 -"
        ]
    );
    assert_eq!(feed.select(Table::Samples, "name value"), ["queue 3.0"]);
    assert_eq!(
        feed.select(Table::Events, "args")[0],
        r#"{"comm":"late","pid":9,"prio":120,"target_cpu":1}"#
    );
}

#[test]
fn a_hexadecimal_field_is_not_taken_for_an_exponent() {
    let feed = load("cat-7 [000] ...1 1.000010: probe: ino=12e4 size=124 load=-0.5\n");
    assert_eq!(
        feed.select(Table::Events, "args"),
        [r#"{"ino":"12e4","size":124,"load":-0.5}"#]
    );
}
