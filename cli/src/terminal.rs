//! Writing to a reader who may have left, as `head` does. Work that stores or judges something
//! must still go on to its end, and to its own exit status.

use std::fmt::Display;
use std::io::{self, Write};

use tine_engine::output::printable;

/// Writes progress, a warning or an error to standard error.
pub fn say(text: impl Display) {
    for line in text.to_string().lines() {
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
}

/// Standard output, on which a closed pipe is no error.
pub struct Output;

fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(io::stdout().flush())
    }
}
