//! Feeds that grow by small commits.
