//! Files and sockets, followed while they are written.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tine_live::{Error, Existing, Produced, Result, Source, Stop, Target};
use tine_schema::Table;
use tine_store::Store;
use tokio::task::JoinHandle;

use crate::traces::{self, CSV_HEADER, csv_rows};
use crate::{Feed, temporary_store, writer};

struct Following {
    store: Arc<Store>,
    stop: Stop,
    task: JoinHandle<Result<Produced<()>>>,
}

impl Following {
    fn start(store: &Arc<Store>, source: Source, reconnect: bool) -> Self {
        let target = Target {
            existing: Existing::Resume,
            ..Target::default()
        };
        let (writer, stop) = (writer(store, target), Stop::default());
        let own = stop.clone();
        let follow = async move { tine_live::follow(writer, source, reconnect, &own, drop).await };
        Self {
            store: Arc::clone(store),
            stop,
            task: tokio::spawn(follow),
        }
    }

    fn file(store: &Arc<Store>, path: &Path) -> Self {
        Self::start(store, Source::File(path.into()), false)
    }

    async fn sees(&self, table: Table, rows: u64) {
        for _ in 0..6000 {
            let snapshot = self.store.snapshot().await.unwrap();
            let live = snapshot.feeds.get("f").filter(|feed| feed.is_live());
            if live.and_then(|feed| feed.rows.get(&table)) == Some(&rows) {
                return;
            }
            assert!(!self.task.is_finished());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("the feed never had {rows} rows");
    }

    async fn close(self) -> Feed {
        self.stop.ask();
        let produced = self.task.await.unwrap().unwrap();
        produced.outcome.unwrap();
        Feed::of(&self.store, &produced.feed.unwrap().entry).await
    }
}

fn append(path: &Path, text: &str) {
    let file = File::options().create(true).append(true).open(path);
    file.unwrap().write_all(text.as_bytes()).unwrap();
}

fn file_with(text: &str) -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.csv");
    append(&path, text);
    (folder, path)
}

async fn assert_is_file(feed: Feed, path: &Path) {
    assert_eq!(feed, Feed::of_file(&fs::read(path).unwrap()).await);
}

async fn assert_has_rows(feed: Feed, rows: usize) {
    let file = Feed::of_file([CSV_HEADER, &csv_rows(0..rows)].concat().as_bytes()).await;
    assert_eq!(feed.tables, file.tables);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_closed_file_goes_on_and_its_cut_line_is_read_again() {
    // The first is still a draft when it is closed, and the second is past the head.
    for rows in [20, 15_000] {
        let (_folder, path) = file_with(&[CSV_HEADER, &csv_rows(0..rows), "99999,12"].concat());
        let store = temporary_store();
        let following = Following::file(&store, &path);
        following.sees(Table::Samples, rows as u64).await;
        assert_is_file(following.close().await, &path).await;
        append(&path, "34\n100000,5\n");
        let following = Following::file(&store, &path);
        following.sees(Table::Samples, rows as u64 + 2).await;
        assert_is_file(following.close().await, &path).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn later_rows_may_change_what_a_tables_first_ones_mean() {
    let (_folder, path) = file_with("time_ms,load,note\n1,10,5\n");
    let following = Following::file(&temporary_store(), &path);
    following.sees(Table::Samples, 2).await;
    append(&path, "2,11,up\n3,12,down\n4,13,up\n");
    following.sees(Table::Samples, 4).await;
    assert_is_file(following.close().await, &path).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn rotation_and_truncation_lose_nothing_even_while_nobody_follows() {
    let (_folder, path) = file_with(&[CSV_HEADER, &csv_rows(0..10)].concat());
    let (store, old) = (temporary_store(), |number: &str| {
        path.with_added_extension(number)
    });
    let following = Following::file(&store, &path);
    following.sees(Table::Samples, 10).await;

    fs::rename(&path, old("1")).unwrap();
    append(&old("1"), &csv_rows(10..20));
    append(&path, &[CSV_HEADER, &csv_rows(20..30)].concat());
    following.sees(Table::Samples, 30).await;

    // Its writer goes on with no header, and soon past the old length.
    fs::write(&path, csv_rows(30..60)).unwrap();
    following.sees(Table::Samples, 60).await;
    assert_has_rows(following.close().await, 60).await;

    append(&path, &csv_rows(60..70));
    fs::copy(&path, old("2")).unwrap();
    fs::write(&path, csv_rows(70..80)).unwrap();
    let following = Following::file(&store, &path);
    following.sees(Table::Samples, 80).await;
    assert_has_rows(following.close().await, 80).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_follower_takes_over_from_the_first() {
    let text = traces::calls(3, 40);
    let (start, rest) = text.split_at(text.len() / 2);
    let ((_folder, path), store) = (file_with(start), temporary_store());
    let first = Following::file(&store, &path);
    let rows = Feed::of_file(start.as_bytes())
        .await
        .rows(Table::Intervals)
        .len();
    first.sees(Table::Intervals, rows as u64).await;
    let before = store.snapshot().await.unwrap().version;
    let second = Following::file(&store, &path);
    while store.snapshot().await.unwrap().version == before {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    append(&path, rest);
    assert!(matches!(
        first.task.await.unwrap(),
        Err(Error::TakenOver(_))
    ));
    assert_is_file(second.close().await, &path).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_socket_is_joined_late_and_found_again_after_it_drops_within_a_record() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let following = Following::start(&temporary_store(), Source::Socket(address), true);
    let event = |ts| format!(r#"{{"ph":"i","name":"e","ts":{ts}}},"#);
    for (first, rows) in [(0, 2), (10, 4)] {
        let text: String = (first..first + 4).map(event).collect();
        let mut socket = tokio::task::block_in_place(|| listener.accept().unwrap().0);
        socket
            .write_all(&text.as_bytes()[9..text.len() - 9])
            .unwrap();
        following.sees(Table::Events, rows).await;
    }
    let feed = following.close().await;
    assert_eq!(
        feed.select(Table::Events, "ts"),
        ["1000", "11000", "12000", "2000"]
    );
    let anomalies = feed
        .description
        .anomalies
        .iter()
        .map(|it| (&*it.kind, it.count));
    assert_eq!(
        Vec::from_iter(anomalies),
        [("malformed_record", 2), ("truncated", 2)]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_of_any_format_ends_as_its_file() {
    let sources = [
        traces::jumble(7, 400).into_bytes(),
        traces::otlp(20).into_bytes(),
        traces::ftrace(7, 200).into_bytes(),
        traces::example("examples/traces/bank-g1.jfr"),
    ];
    for bytes in sources {
        let (store, file) = (temporary_store(), Feed::of_file(&bytes).await);
        let (start, end) = file.description.span.unwrap();
        let (speed, stop) = ((end - start) as f64 / 0.3e9, Stop::default());
        let source = tine_ingest::Source::Stream(Box::new(std::io::Cursor::new(bytes)));
        let target = Target {
            existing: Existing::Refuse,
            ..Target::default()
        };
        let played = tine_live::replay(writer(&store, target), source, speed, &stop).await;
        assert_eq!(
            Feed::of(&store, &played.unwrap().feed.unwrap().entry).await,
            file
        );
    }
}
