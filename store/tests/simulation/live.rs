//! A sender of live rows, through the real writer: it repeats a request until it is acknowledged,
//! even across the death of the process that it sends to.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use tine_ingest::Options;
use tine_ingest::live::{Following, Gathered, follow};
use tine_live::{Delivery, Error, Origin, Target, Writer};
use tine_store::Store;

use crate::model::{Write, times};
use crate::run::Run;
use crate::world::Event;

fn options() -> Options {
    Options {
        threads: 1,
        ..Options::default()
    }
}

fn delivery(number: i64) -> Delivery {
    let sample = |ts: i64| {
        let ts = format!("{}.{:03}", ts / 1000, ts % 1000);
        format!(r#"{{"ph":"C","name":"heap","pid":1,"ts":{ts},"args":{{"v":1}}}}"#)
    };
    let json = format!("[{}]", Vec::from_iter(times(number).map(sample)).join(","));
    let (source, gathered) = (Box::new(Cursor::new(json)), Gathered::up_to(usize::MAX));
    follow(source, &options(), &Following::default(), gathered.sender()).unwrap();
    Delivery {
        updates: gathered.take(),
        origin: Origin::Request(number as u64),
    }
}

#[derive(Default)]
pub struct Sender {
    /// Its feed is closed after a while, and then it goes on to the next.
    generation: u64,
    unacknowledged: Option<i64>,
}

impl Sender {
    /// Returns whether all went well. `writer` lasts as long as the process.
    pub async fn send(
        &mut self,
        run: &Run,
        store: &Arc<Store>,
        writer: &mut Option<Writer>,
    ) -> bool {
        let name = format!("live {}", self.generation);
        let under_way = run.begin(Write::Live);
        let number = *self.unacknowledged.get_or_insert(under_way.number as i64);
        run.model.lock().delivered.entry(name.clone()).or_default();
        let open = writer.get_or_insert_with(|| {
            let target = Target {
                name: name.clone(),
                ..Target::default()
            };
            let mut writer = Writer::new(Arc::clone(store), target, options());
            writer.patience = Duration::ZERO;
            writer.tail_records = [4, 4, 8][run.world.below(3) as usize];
            writer.rebuilt_records = [0, u64::MAX][run.world.below(2) as usize];
            writer
        });
        let work = async {
            open.commit(&[delivery(number)]).await?.remove(0)?;
            self.unacknowledged = None;
            (run.model.lock().delivered.entry(name).or_default()).insert(number);
            run.world.note(Event::LiveAcknowledged);
            open.merge().await?;
            if run.world.one_in(16) {
                open.close().await?;
                run.world.note(Event::LiveClosed);
            }
            Ok(())
        };
        match work.await {
            Ok(()) => true,
            Err(Error::NotLive(_)) => {
                (*writer, self.unacknowledged) = (None, None);
                self.generation += 1;
                true
            }
            Err(Error::Store(error)) if !matches!(*error, tine_store::Error::Damaged { .. }) => {
                false
            }
            Err(error) => panic!("{error}"),
        }
    }
}
