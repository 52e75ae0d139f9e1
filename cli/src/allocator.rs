//! The program's allocator.

use libmimalloc_sys::{mi_option_set_default, mi_option_t};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay` of `mimalloc.h`, which the crate does not name.
const PURGE_DELAY: mi_option_t = 15;

/// Gives freed memory back to the system only after ten seconds. Otherwise a server spends a
/// third of its time on short queries clearing the pages that it has just returned.
pub fn keep_freed_memory() {
    // SAFETY: it stores one number, and no other thread has started.
    unsafe { mi_option_set_default(PURGE_DELAY, 10_000) }
}
