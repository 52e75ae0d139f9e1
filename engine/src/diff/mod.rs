//! Where two runs differ.
