//! Figures as a user meets them: rows and options in, a file or a message out.

mod aligned;
mod awkward;
mod meaning;
mod plugin;
mod scale;
mod snapshots;
mod svg;
mod table;
mod threads;
