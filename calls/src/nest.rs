//! The calls of one thread that are open at a moment.
//!
//! A call's caller is the innermost call that wholly contains it. Intervals are half-open, so an
//! empty call at another's end is outside it. A call that outlives the one that it starts in
//! takes that one's place. These are the rules by which a trace is nested when it is stored.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Call {
    pub ts: i64,
    /// Never before `ts`, nor more than a bigint after it.
    pub end: i64,
    /// Its number among [`crate::Texts`].
    pub name: u32,
    pub id: i64,
}

impl Call {
    pub fn dur(&self) -> i64 {
        self.end - self.ts
    }
}

pub struct Open<T> {
    pub call: Call,
    /// Its duration less the time that its callees have covered so far.
    pub self_dur: i64,
    pub data: T,
    covered_to: i64,
}

pub struct Nest<T> {
    /// Outermost first.
    pub open: Vec<Open<T>>,
}

impl<T> Default for Nest<T> {
    fn default() -> Self {
        Self { open: Vec::new() }
    }
}

impl<T> Nest<T> {
    /// Takes off the innermost call, unless `next` is inside it. `None` is the thread's end.
    #[inline]
    pub fn close_before(&mut self, next: Option<&Call>) -> Option<Open<T>> {
        let is_outside = |end| next.is_none_or(|next| end < next.end || end <= next.ts);
        self.open.pop_if(|open| is_outside(open.call.end))
    }

    /// Everything that does not contain the call must be closed first.
    #[inline]
    pub fn enter(&mut self, call: Call, data: T) {
        if let Some(caller) = self.open.last_mut() {
            caller.self_dur -= (call.end - call.ts.max(caller.covered_to)).max(0);
            caller.covered_to = caller.covered_to.max(call.end);
        }
        self.open.push(Open {
            call,
            self_dur: call.dur(),
            data,
            covered_to: call.ts,
        });
    }

    pub fn bytes(&self) -> usize {
        crate::vec_bytes(&self.open)
    }
}

impl Nest<()> {
    /// Enters the call, and tells how many others it is inside.
    #[inline]
    pub fn depth_of(&mut self, call: Call) -> usize {
        while self.close_before(Some(&call)).is_some() {}
        self.enter(call, ());
        self.open.len() - 1
    }
}
