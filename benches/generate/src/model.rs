//! What each track of the modelled server does. Times are nanoseconds.

use std::collections::VecDeque;

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus as Random;

use crate::record::{Call, Name, Record};
use crate::{Calls, Shape};

/// With `request`, `db.query` and `pause` they make 240 names.
const FUNCTIONS: u32 = 237;
const MAX_DEPTH: u32 = 6;

#[derive(Clone, Copy)]
pub enum Role {
    Worker,
    Pauses,
    Counter,
}

pub struct Track {
    pub tid: u32,
    role: Role,
    now: u64,
    level: u64,
    calls: u64,
}

impl Track {
    pub fn new(tid: u32, role: Role) -> Self {
        Self {
            tid,
            role,
            now: 0,
            level: 64 << 20,
            calls: 0,
        }
    }

    /// Adds the records of the next request, pause or sample.
    pub fn extend(&mut self, queue: &mut VecDeque<Record>, shape: &Shape, random: &mut Random) {
        // Pauses and samples keep their share of the records however many threads there are.
        let paced = |gap: u64| gap * 16 / u64::from(shape.threads);
        match self.role {
            Role::Worker => {
                if self.calls == 0 {
                    queue.push_back(Record::ThreadName(format!("worker-{}", self.tid)));
                }
                self.now += random.random_range(500..6_000);
                match shape.recursion {
                    Some(depth) => self.recurse(depth, queue, shape, random),
                    None => self.call(Name::Request, 0, queue, shape, random),
                }
            }
            Role::Pauses => {
                if self.calls == 0 {
                    queue.push_back(Record::ThreadName("collector".into()));
                }
                self.now += 1 + paced(random.random_range(30_000..100_000));
                let pause = self.begin(Name::Pause, queue, shape, random);
                self.now += paced(random.random_range(4_000..20_000));
                self.end(pause, queue, shape);
            }
            Role::Counter => {
                self.now += 1 + paced(random.random_range(500..1_500));
                self.level = if self.level > 512 << 20 {
                    64 << 20
                } else {
                    self.level + 16 * random.random_range(0..512)
                };
                queue.push_back(Record::Sample {
                    ts: self.now,
                    value: self.level,
                });
            }
        }
    }

    fn call(
        &mut self,
        name: Name,
        depth: u32,
        queue: &mut VecDeque<Record>,
        shape: &Shape,
        random: &mut Random,
    ) {
        let call = self.begin(name, queue, shape, random);
        let children = match name {
            Name::Request => random.random_range(2..=5),
            Name::Function(_) if depth < MAX_DEPTH => {
                [0, 0, 0, 1, 1, 2, 2, 3, 3, 2][random.random_range(0..10)]
            }
            _ => 0,
        };
        for _ in 0..children {
            self.now += random.random_range(50..1_000);
            let name = if random.random_ratio(159, 1000) {
                Name::Query
            } else {
                function(random)
            };
            self.call(name, depth + 1, queue, shape, random);
        }
        self.now += random.random_range(200..6_500);
        self.end(call, queue, shape);
    }

    fn recurse(
        &mut self,
        depth: u32,
        queue: &mut VecDeque<Record>,
        shape: &Shape,
        random: &mut Random,
    ) {
        let mut open = Vec::new();
        for level in 0..depth {
            let name = if level == 0 {
                Name::Request
            } else {
                function(random)
            };
            open.push(self.begin(name, queue, shape, random));
            self.now += random.random_range(50..4_000);
        }
        while let Some(call) = open.pop() {
            self.now += random.random_range(50..4_000);
            self.end(call, queue, shape);
        }
    }

    fn begin(
        &mut self,
        name: Name,
        queue: &mut VecDeque<Record>,
        shape: &Shape,
        random: &mut Random,
    ) -> Call {
        self.calls += 1;
        let call = Call {
            name,
            ts: self.now,
            number: self.calls,
            noise: random.random(),
        };
        if shape.calls != Calls::Complete {
            queue.push_back(Record::Begin(call));
        }
        call
    }

    fn end(&self, call: Call, queue: &mut VecDeque<Record>, shape: &Shape) {
        let is_paired = matches!(shape.calls, Calls::Pairs | Calls::Async);
        queue.push_back(if is_paired {
            Record::End(call, self.now)
        } else {
            Record::Complete(call, self.now)
        });
    }
}

/// Some functions are called far more than others.
fn function(random: &mut Random) -> Name {
    Name::Function((random.random::<f64>().powi(2) * f64::from(FUNCTIONS)) as u32)
}
