//! Tests of formats through the real program.
