//! Draws the rows of a query.
//!
//! [`draw`] streams [`Rows`] through a reduction to about the figure's pixels, then lays the
//! result out as a [`Scene`], which knows no device. [`Scene::render`] writes any [`Format`].
//! Neither memory nor the size of a figure grows with the number of rows.

mod error;
mod input;
mod kinds;
mod layout;
mod options;
mod plugin;
mod reduce;
mod render;
mod scene;
pub mod view;

pub use error::Error;
pub use input::{Batches, Order, Rows};
pub use kinds::{Kind, draw};
pub use options::{OPTIONS, OptionDoc, Options};
pub use plugin::{Canvas, FigureKind, register};
pub use render::{Format, WEB_FONT};
pub use scene::{Anchor, Scene};
