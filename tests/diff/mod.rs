//! `tine diff`.
