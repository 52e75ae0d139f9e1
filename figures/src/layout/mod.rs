//! What all kinds of figure share: the page, axes, numbers as text, and colours.

pub(crate) mod axis;
pub(crate) mod page;
pub(crate) mod palette;
pub(crate) mod text;
pub(crate) mod time;
pub(crate) mod units;
