//! Tests of serve through the real program.
