//! Maps the times of one run onto another's, along a path.
//!
//! The map is straight between the path's ends and the points at which it has moved on in both
//! runs. So samples that share one match spread over the time for which that match holds, and
//! order is kept. Before and after the path, time runs at the same speed in both.

pub struct Warp {
    from: Vec<i64>,
    to: Vec<i64>,
}

impl Warp {
    /// Takes a path that is in order of `a` and not empty. Fails with the time in `a` at which
    /// `b` goes back.
    pub fn try_new(a: &[i64], b: &[i64]) -> Result<Self, i64> {
        if let Some(row) = (1..a.len()).find(|&row| b[row] < b[row - 1]) {
            return Err(a[row]);
        }
        let is_knot = |&row: &usize| {
            row == 0 || row == a.len() - 1 || (a[row - 1] < a[row] && b[row - 1] < b[row])
        };
        let (from, to) = (0..a.len())
            .filter(is_knot)
            .map(|row| (a[row], b[row]))
            .unzip();
        Ok(Self { from, to })
    }

    /// `hint` remembers where the last lookup was. `None` if a bigint cannot hold the result.
    pub fn map(&self, time: i64, hint: &mut usize) -> Option<i64> {
        let Self { from, to } = self;
        let is_after = |knot: usize| from.get(knot).is_none_or(|&knot| knot > time);
        let is_next = |&knot: &usize| is_after(knot) && (knot == 0 || !is_after(knot - 1));
        let near = (*hint..*hint + 2).find(is_next);
        *hint = near.unwrap_or_else(|| from.partition_point(|&knot| knot <= time));
        let (knot, next) = (hint.saturating_sub(1), *hint);
        let moved = if next == 0 || next == from.len() {
            i128::from(time) - i128::from(from[knot])
        } else {
            let span = |from: i64, to: i64| u128::from(to.abs_diff(from));
            (span(from[knot], time) * span(to[knot], to[next]) / span(from[knot], from[next]))
                as i128
        };
        i64::try_from(i128::from(to[knot]) + moved).ok()
    }
}
