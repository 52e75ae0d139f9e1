//! The states that a thread map tells apart, their groups and their colours.

use tine_schema::State;

use crate::Error;

/// The thirteen states, then what stands in where only the group is known, and pauses.
pub(super) const SLOTS: usize = 17;
const EXTRA_SLOTS: [(&str, usize); 4] = [
    ("waiting", 1),
    ("blocked", 2),
    ("sleeping", 3),
    ("paused", 4),
];
/// Greens, yellows, reds and blues, which also differ in lightness.
pub(super) const FULL_COLORS: [u32; SLOTS] = [
    0x3faa6b, 0x8fd19e, 0x1b6e42, 0xc4e8a8, 0xf7e463, 0xe69f00, 0xa87400, 0xf2c53d, 0xb2182b,
    0xf08a7a, 0x67000d, 0x86bde3, 0x2b5fa8, 0xf2c53d, 0xb2182b, 0x86bde3, 0x8a6bb1,
];
/// The slot whose colour each group has.
pub(super) const GROUP_SLOTS: [usize; 5] = [0, 13, 14, 15, 16];

pub(super) type Times = [f64; SLOTS];

/// A slot's name and group.
pub(super) fn slot(index: usize) -> (&'static str, usize) {
    match State::ALL.get(index) {
        Some(state) => (state.name(), state.group()),
        None => EXTRA_SLOTS[index - State::ALL.len()],
    }
}

/// The time in a group, or else in a state.
pub(super) fn time_in(times: &Times, name: &str) -> f64 {
    let is_meant =
        |&index: &usize| slot(index).0 == name || slot(GROUP_SLOTS[slot(index).1]).0 == name;
    (0..SLOTS).filter(is_meant).map(|index| times[index]).sum()
}

pub(super) fn check_state<'a>(name: &'a str, also: &[&'static str]) -> Result<&'a str, Error> {
    let known: Vec<_> = also
        .iter()
        .copied()
        .chain((0..SLOTS).map(|index| slot(index).0))
        .collect();
    (known.contains(&name).then_some(name)).ok_or_else(|| Error::unknown("state", name, &known))
}

pub(super) fn add(total: &mut Times, more: &Times) {
    total
        .iter_mut()
        .zip(more)
        .for_each(|(total, more)| *total += more);
}
