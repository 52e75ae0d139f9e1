//! The count and spread of some durations.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    pub count: i64,
    pub min: i64,
    pub max: i64,
    pub total: i128,
    /// The sum of squared distances from the mean.
    squares: f64,
}

impl Spread {
    pub fn add(&mut self, dur: i64) {
        self.merge(Self {
            count: 1,
            min: dur,
            max: dur,
            total: dur.into(),
            squares: 0.0,
        });
    }

    pub fn merge(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            let (own, others) = (self.count as f64, other.count as f64);
            let apart = other.total as f64 / others - self.total as f64 / own;
            self.squares += other.squares + apart * apart * own * others / (own + others);
            self.count += other.count;
            self.total += other.total;
            (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        }
    }

    /// Rounded to the nearest nanosecond.
    pub fn mean(&self) -> i64 {
        let count = i128::from(self.count.max(1));
        ((self.total + count / 2) / count) as i64
    }

    /// The standard deviation of these durations themselves, as SQL's `stddev_pop`.
    pub fn deviation(&self) -> i64 {
        (self.squares / self.count.max(1) as f64).sqrt().round() as i64
    }
}
