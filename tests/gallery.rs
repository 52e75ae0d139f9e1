//! Tests of gallery through the real program.
