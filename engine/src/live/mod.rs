//! Feeds of programs that are still running.
