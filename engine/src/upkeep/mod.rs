//! Checks and compacts the store.
