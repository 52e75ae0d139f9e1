//! Reads a source that has no end yet, with the readers and the builder that read files.
//!
//! 1. [`follow`] runs a reader over bytes as they arrive. In place of sorted runs, its records
//!    leave as [`Update`]s: a [`Parcel`] of rows, and news of the feedlets.
//! 2. [`build_segment`] makes provisional tables of some parcels, given the [`Carry`] of those
//!    before. Built again of more parcels, a segment has better nesting.
//! 3. [`build_feed`] makes of all the parcels the tables that the source gives as a file.

mod arrivals;
mod assemble;
mod follow;
mod open_rows;
mod outlet;
mod register;
mod replay;

pub(crate) use arrivals::Arrivals;
pub use assemble::{Carry, build_feed, build_segment};
pub use follow::{Early, Followed, Following, follow, record};
pub(crate) use outlet::Outlet;
pub use outlet::{Gathered, News, OnUpdate, Update};
pub use register::Register;
pub use replay::replay;

pub use crate::builder::Parcel;
pub use crate::table::send_batches;
