//! Rests the sampler for part of the time while a program switches threads very often.
//!
//! The kernel sets a timer whenever a sampled thread gets a CPU, which costs about a microsecond.
//! So such a program is sampled in spells, and each sample also stands for the rest that follows.

/// The least length of a spell, in nanoseconds. Shorter ones would start and stop the sampler more.
const SPELL: i64 = 40_000_000;
/// A sampled turn on a CPU in so many nanoseconds costs the program under 1%.
const LEAST_TURN: i64 = 150_000;
/// More would leave too few samples of a short run.
const MOST_WEIGHT: i64 = 10;

/// What the threads have had of the CPUs.
#[derive(Clone, Copy, Default)]
pub struct Turns {
    pub count: i64,
    pub run: i64,
}

pub struct Pace {
    /// How many samples one of this spell stands for.
    pub weight: i64,
    /// Since the spell began.
    pub turns: Turns,
    began: i64,
    rests_until: Option<i64>,
}

impl Pace {
    pub fn new(now: i64) -> Self {
        Self {
            weight: 1,
            turns: Turns::default(),
            began: now,
            rests_until: None,
        }
    }

    /// Whether to sample from now on.
    pub fn samples_at(&mut self, now: i64) -> bool {
        let length = now - self.began;
        if length < SPELL {
            return true;
        }
        if now
            < *self
                .rests_until
                .get_or_insert(self.began + length * self.weight)
        {
            return false;
        }
        let weight = 1 + self.turns.count * LEAST_TURN / length.max(self.turns.run);
        *self = Self {
            weight: weight.min(MOST_WEIGHT),
            ..Self::new(now)
        };
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 1,000 looks 10 ms apart, how many begin a sampled stretch, and those stretches' weight.
    fn sampled(turns_a_look: i64) -> (i64, i64) {
        let (mut pace, mut looks, mut weight) = (Pace::new(0), 0, 0);
        for look in 0..1000 {
            if pace.samples_at(look * 10_000_000) {
                (looks, weight) = (looks + 1, weight + pace.weight);
            }
            pace.turns.count += turns_a_look;
            pace.turns.run += 5_000_000;
        }
        (looks, weight)
    }

    #[test]
    fn only_a_restless_program_has_rests_and_its_weights_make_up_for_them() {
        assert_eq!(sampled(50), (1000, 1000));
        for (turns, share) in [(200, 4), (10_000, MOST_WEIGHT)] {
            let (looks, weight) = sampled(turns);
            assert!((looks - 1000 / share).abs() < 10, "{looks}");
            assert!((weight - 1000).abs() < 50, "{weight}");
        }
    }
}
