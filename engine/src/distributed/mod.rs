//! Spreads queries over workers.
