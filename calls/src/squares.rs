//! Folds the repeats in a sequence of symbols: `A B B A B B C` becomes `(A B×2)×2 C`.
//!
//! The shortest period that repeats anywhere is folded first, from the left, and then the search
//! starts over on the shorter sequence. A repeat of period `p` must hold a position that is a
//! multiple of `p` in its first half, so only those are tried, and a search costs O(n log n).

/// The most items in one round of a loop. Each doubling adds about one pass to a search.
const LONGEST_PERIOD: usize = 1024;

pub(crate) fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x243f_6a88_85a3_08d3) * u128::from(b ^ 0x9e37_79b9_7f4a_7c15);
    (product >> 64) as u64 ^ product as u64
}

/// A fingerprint of a sequence, from which that of a longer one follows: a polynomial modulo the
/// prime 2⁶¹ − 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Word {
    pub hash: u64,
    scale: u64,
}

impl Word {
    const PRIME: u64 = (1 << 61) - 1;
    pub const EMPTY: Self = Self { hash: 0, scale: 1 };

    pub fn of(symbol: u64) -> Self {
        Self {
            hash: symbol >> 4 | 1 << 60,
            scale: 0x0bf5_8476_d1ce_4e5b,
        }
    }

    #[inline]
    pub fn then(self, next: Self) -> Self {
        let reduce = |wide: u128| {
            let sum = (wide as u64 & Self::PRIME) + (wide >> 61) as u64;
            sum.checked_sub(Self::PRIME).unwrap_or(sum)
        };
        let scaled = |value: u64| u128::from(value) * u128::from(next.scale);
        Self {
            hash: reduce(scaled(self.hash) + u128::from(next.hash)),
            scale: reduce(scaled(self.scale)),
        }
    }

    /// Of a loop with this body. Unless its count matters, a loop is like its body alone.
    pub fn repeated(self, count: Option<i64>) -> Self {
        count.map_or(self, |count| Self::of(mix(self.hash, !count as u64)))
    }
}

/// One symbol, or one loop.
#[derive(Clone, Copy)]
pub(crate) struct Item {
    pub word: Word,
    /// The symbols that it stands for.
    pub first: usize,
    pub end: usize,
    /// Its place in [`Squares::loops`].
    pub repeat: Option<usize>,
}

pub(crate) struct Loop {
    /// The first round.
    pub body: Vec<Item>,
    pub word: Word,
    /// The symbol at which each round starts, and then the end of the last.
    pub bounds: Vec<usize>,
    /// Whether it is part of another.
    pub is_inner: bool,
}

#[derive(Default)]
pub(crate) struct Squares {
    pub items: Vec<Item>,
    pub loops: Vec<Loop>,
}

impl Squares {
    pub fn fold(&mut self, symbols: impl Iterator<Item = u64>, counts_matter: bool) {
        self.items.clear();
        self.loops.clear();
        self.items.extend(symbols.zip(0..).map(|(symbol, at)| Item {
            word: Word::of(symbol),
            first: at,
            end: at + 1,
            repeat: None,
        }));
        let mut period = 1;
        while period <= LONGEST_PERIOD.min(self.items.len() / 2) {
            let folded = self.fold_period(period, counts_matter);
            period = if folded { 1 } else { period + 1 };
        }
    }

    fn fold_period(&mut self, period: usize, counts_matter: bool) -> bool {
        let Self { items, loops } = self;
        // Items before `read` have moved to before `written`.
        let (mut read, mut written, mut probe) = (0, 0, period - 1);
        while probe + period < items.len() {
            let recurs = |at: &usize| items[*at].word.hash == items[at + period].word.hash;
            let ahead = (probe..items.len() - period).take_while(recurs).count();
            if ahead == 0 {
                probe += period;
                continue;
            }
            let start = probe - (read..probe).rev().take_while(recurs).count();
            let count = (probe + ahead - start) / period + 1;
            if count < 2 {
                probe += period;
                continue;
            }
            let end = start + count * period;
            let repeated = &items[start..end];
            for inner in repeated.iter().filter_map(|item| item.repeat) {
                loops[inner].is_inner = true;
            }
            let body = repeated[..period].to_vec();
            let word = (body.iter()).fold(Word::EMPTY, |word, item| word.then(item.word));
            let item = Item {
                word: word.repeated(counts_matter.then_some(count as i64)),
                first: items[start].first,
                end: items[end - 1].end,
                repeat: Some(loops.len()),
            };
            let starts = repeated.iter().step_by(period).map(|item| item.first);
            loops.push(Loop {
                body,
                word,
                bounds: starts.chain([item.end]).collect(),
                is_inner: false,
            });
            items.copy_within(read..start, written);
            written += start - read;
            items[written] = item;
            (read, written, probe) = (end, written + 1, end + period - 1);
        }
        items.drain(written..read);
        read > 0
    }
}
