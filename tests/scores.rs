//! Tests of scores through the real program.
