//! The explorer's frames of a large feed, from its summaries, against those of all its rows.

use std::fmt::Write;
use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tine_engine::explore::{Frame, KeptResults};
use tine_engine::{Access, Config, Engine, Figure};
use tine_figures::view::{Subject, View};
use tine_figures::{Format, Scene};

use crate::support::{Tine, files_in};

const ROUNDS: i64 = 40_000;
/// Of a round, in nanoseconds.
const PERIOD: i64 = 100_000;
const SHIFT: i64 = 5_000_000;
const SPIKE: i64 = 31_234;

/// Each round is a call with two inside it, three samples and three states. Near the spike are a
/// flow, a collection on a thread of its own, and the end of an object.
fn write_traces(tine: &Tine) {
    let mut chance = Xoshiro256PlusPlus::seed_from_u64(1);
    let (mut json, mut kernel) = (String::from("["), String::from("# tracer: nop\n"));
    kernel += " Thread-1-8 [000] ...1 0.000000: tracing_mark_write: B|8|Pump.run\n";
    for round in 0..ROUNDS {
        let (start, thread) = (round * PERIOD / 1000, i64::from(round % 10 == 0));
        let name = if round == SPIKE { "rare" } else { "inner" };
        let inner = if round == SPIKE {
            60
        } else {
            chance.random_range(1..20)
        };
        for (name, offset, dur) in [("outer", 0, 90), (name, 5, inner), ("last", 70, 10)] {
            let ts = start + offset;
            writeln!(
                json,
                r#"{{"ph":"X","pid":1,"tid":{thread},"name":"{name}","ts":{ts},"dur":{dur},"args":{{"class":"Shop"}}}},"#
            )
            .unwrap();
            let value = if round == SPIKE {
                999
            } else {
                chance.random_range(0..100)
            };
            writeln!(
                json,
                r#"{{"ph":"C","pid":1,"name":"load","ts":{ts},"args":{{"value":{value}}}}},"#
            )
            .unwrap();
        }
        let at = |offset: i64| {
            format!(
                "{}.{:06}",
                (start + offset) / 1_000_000,
                (start + offset) % 1_000_000
            )
        };
        let switch = |from: (&str, i32), state: &str, to: (&str, i32), offset| {
            format!(
                " {0}-{1} [000] d..2 {2}: sched_switch: prev_comm={0} prev_pid={1} prev_prio=120 \
                 prev_state={state} ==> next_comm={3} next_pid={4} next_prio=120\n",
                from.0,
                from.1,
                at(offset),
                to.0,
                to.1,
            )
        };
        kernel += &switch(("a", 7), "S", ("Thread-1", 8), 0);
        kernel += &switch(("Thread-1", 8), "R", ("a", 7), inner);
    }
    let spike = SPIKE * PERIOD / 1000;
    let (sent, received) = (spike - 320, spike + 30);
    json += &format!(
        r#"{{"ph":"s","pid":1,"tid":1,"name":"f","id":1,"ts":{sent}}},
        {{"ph":"f","pid":1,"tid":0,"name":"f","id":1,"bp":"e","ts":{received}}},
        {{"ph":"i","pid":1,"tid":0,"name":"collected","ts":{received},"args":{{"class":"Shop"}}}},
        {{"ph":"X","pid":1,"tid":2,"name":"MajorGC","ts":{spike},"dur":50}}]"#
    );
    tine.write("calls.json", json);
    tine.write("kernel.txt", kernel);
}

async fn frame(engine: &Arc<Engine>, kind: &str, sql: String, window: (i64, i64)) -> Scene {
    let mut options = vec![("height".into(), Some("400".into()))];
    options.extend((kind == "execution").then(|| ("fold".into(), Some("false".into()))));
    let view = View {
        margins: Some((100, 160)),
        column_width: 500,
        is_probed: true,
        ..View::default()
    };
    let frame = Frame {
        figure: Figure::new(kind, options).unwrap(),
        sql,
        window: Some(window),
        view,
    };
    let (mut session, kept) = (engine.session(Access::ReadOnly), KeptResults::new(engine));
    session.draw_frame(frame, &kept).await.unwrap()
}

/// A frame of the table, and one of a query that gives the same rows but is no base stream.
async fn both(engine: &Arc<Engine>, kind: &str, from: &str, window: (i64, i64)) -> [Scene; 2] {
    let sql = format!("SELECT * FROM {from}");
    let other = format!("SELECT * FROM ({sql}) WHERE ts > -1 OR ts IS NULL");
    [
        frame(engine, kind, sql, window).await,
        frame(engine, kind, other, window).await,
    ]
}

fn svg(scene: &Scene) -> String {
    String::from_utf8(scene.render(Format::Svg).unwrap()).unwrap()
}

fn calls_in_row(scene: &Scene, y: f64) -> Vec<Option<String>> {
    let name = |x: i32| match scene.at((f64::from(x), y))?.subject? {
        Subject::Call(call) => Some(call.name),
        _ => None,
    };
    (101..560).map(name).collect()
}

async fn compare(engine: Arc<Engine>) {
    let [calls, samples] =
        ["intervals", "samples"].map(|table| format!("{table} WHERE feed = 'calls'"));
    let (states, one_thread) = (
        "states WHERE feed = 'kernel'",
        format!("{calls} AND feedlet = 2"),
    );
    let (whole, spike) = (ROUNDS * PERIOD + SHIFT, SPIKE * PERIOD + SHIFT);

    // Close up nothing is too small to see. The second window lies between two samples.
    for window in [
        (spike - 50_500, spike + 250_000),
        (spike + 20_000, spike + 21_000),
    ] {
        for (kind, from) in [
            ("execution", &*one_thread),
            ("timeseries", &samples),
            ("threadmap", states),
        ] {
            let [thinned, exact] = both(&engine, kind, from, window).await;
            assert!(
                !svg(&exact).contains("Nothing to draw"),
                "{kind} {window:?}"
            );
            assert_eq!(svg(&thinned), svg(&exact), "{kind} {window:?}");
        }
    }
    let all = ["intervals", "events", "flows"].map(|table| format!("{table} WHERE feed = 'calls'"));
    let all = all.join(" UNION ALL BY NAME SELECT * FROM ");
    let near = (spike - 450_000, spike + 250_000);
    let [thinned, exact] = both(&engine, "timeline", &all, near)
        .await
        .each_ref()
        .map(svg);
    assert!(exact.contains(r#"stroke-opacity="0.55""#), "an arrow");
    assert_eq!(thinned, exact);
    let [thinned, exact] = both(&engine, "threadmap", "thread_states('kernel')", near)
        .await
        .each_ref()
        .map(svg);
    assert!(exact.contains(">Pump.run<"));
    assert_eq!(thinned, exact);

    // Only the first thread's column fits, and the collector is on the last.
    let far_out = frame(
        &engine,
        "execution",
        format!("SELECT * FROM {all}"),
        (0, whole),
    )
    .await;
    let page = String::from_utf8(far_out.render(Format::Html).unwrap()).unwrap();
    for part in [
        ">Shop</text>",
        "<title>MajorGC\n",
        "collected\n1 object Shop",
    ] {
        assert!(page.contains(part), "{part}");
    }
    // The union is thinned too, since a tooltip of thinned rows counts no calls.
    let counts = |scene: &Scene| {
        scene
            .at((300.0, 30.0))
            .unwrap()
            .tip
            .contains("the longest of")
    };
    assert_eq!(
        both(&engine, "timeline", &all, (0, whole))
            .await
            .each_ref()
            .map(counts),
        [false, true]
    );

    for window in [
        (0, whole),
        (whole / 2, whole),
        (spike - whole / 50, spike + whole / 70),
    ] {
        let [thinned, exact] = both(&engine, "timeline", &calls, window).await;
        let lanes =
            [30.0, 45.0, 67.0, 82.0].map(|y| (calls_in_row(&thinned, y), calls_in_row(&exact, y)));
        for (thinned, exact) in &lanes {
            assert!(exact.iter().flatten().count() > 400);
            assert!(
                thinned
                    .iter()
                    .zip(exact)
                    .all(|(a, b)| a.is_some() == b.is_some())
            );
        }
        assert!(
            lanes
                .iter()
                .any(|lane| lane.0.contains(&Some("rare".into()))),
            "{window:?}"
        );

        let [thinned, exact] = both(&engine, "timeseries", &samples, window).await;
        let peak = |scene: &Scene| {
            (100..560).find(|&x| {
                scene
                    .at((f64::from(x), 200.0))
                    .is_some_and(|hit| hit.tip.contains("999 at"))
            })
        };
        assert!(
            peak(&exact)
                .is_some_and(|x| peak(&thinned).is_some_and(|own| i32::abs_diff(own, x) <= 4))
        );

        let [thinned, exact] = both(&engine, "threadmap", states, window).await;
        let shares = |scene: &Scene| {
            svg(scene)
                .lines()
                .filter(|line| line.ends_with("%</text>"))
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        assert_eq!(
            (shares(&thinned).len(), shares(&thinned)),
            (2, shares(&exact))
        );
    }
}

#[test]
fn summaries_draw_as_all_the_rows_do() {
    let tine = Tine::new();
    write_traces(&tine);
    tine.ok(&["ingest", "calls.json", "kernel.txt"]);
    tine.ok(&["sql", &format!("ALTER FEED calls SHIFT '{SHIFT}ns'")]);
    assert!(files_in(&tine.path("tine-store/summaries")).len() >= 3);
    let store = Some(tine.path("tine-store").display().to_string());
    let runtime = tine_engine::runtime().unwrap();
    let compared = runtime.spawn(async {
        compare(
            Engine::open(Config {
                store,
                ..Config::default()
            })
            .unwrap(),
        )
        .await
    });
    runtime.block_on(compared).unwrap();
}
