//! Each algorithm against a slow model that shares none of its code.

mod compare;
mod critical;
mod repeats;
mod trace;
mod trees;
