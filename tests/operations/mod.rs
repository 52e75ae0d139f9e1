//! Damage, upkeep, S3 and workers.
