//! `COPY … TO STDOUT` and `COPY … FROM STDIN`.
//!
//! The formats text, csv and binary are PostgreSQL's own, byte for byte, so that drivers read
//! them and a table that is copied out comes back the same.

mod receive;
mod records;
mod send;

use bytes::BufMut;
use tine_engine::Copy;
use tine_engine::postgres::parse_switch;

pub use receive::CopyIn;
pub use send::{send_file, send_rows};

use crate::error::{Error, Result, code};
use crate::wire::Outbox;

/// The start of the binary format. Two lengths follow, both 0 from us.
const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    Csv,
    Binary,
}

#[derive(Clone)]
struct Layout {
    format: Format,
    header: bool,
    delimiter: u8,
    null: String,
    quote: u8,
    escape: u8,
    /// Names of columns, or `*`.
    force_quote: Vec<String>,
}

impl Layout {
    /// `None` for a format that is not PostgreSQL's.
    fn of(copy: &Copy) -> Result<Option<Self>> {
        let format = match copy.format_name().as_deref() {
            None | Some("text") => Format::Text,
            Some("csv") => Format::Csv,
            Some("binary") => Format::Binary,
            Some(_) => return Ok(None),
        };
        let is_csv = format == Format::Csv;
        let mut layout = Self {
            format,
            header: false,
            delimiter: if is_csv { b',' } else { b'\t' },
            null: if is_csv { "" } else { "\\N" }.into(),
            quote: b'"',
            escape: 0,
            force_quote: Vec::new(),
        };
        for (option, value) in &copy.options {
            let refuse = |why: &str| {
                Error::new(
                    code::BAD_VALUE,
                    format!("COPY's option {} {why}", option.to_uppercase()),
                )
            };
            let byte = || match value.as_deref().map(str::as_bytes) {
                Some(&[byte]) if !b"\r\n\0".contains(&byte) => Ok(byte),
                _ => Err(refuse("must be a single one-byte character")),
            };
            let text = value.as_deref().unwrap_or("on");
            match option.as_str() {
                "format" | "freeze" => {}
                "encoding" if matches!(&*text.to_lowercase(), "utf8" | "utf-8") => {}
                "encoding" => return Err(refuse("can only be UTF8")),
                _ if format == Format::Binary => {
                    return Err(refuse("does not apply to the binary format"));
                }
                "header" => {
                    layout.header =
                        parse_switch(text).ok_or_else(|| refuse("must be true or false"))?
                }
                "delimiter" => layout.delimiter = byte()?,
                "null" => layout.null = value.clone().unwrap_or_default(),
                "quote" if is_csv => layout.quote = byte()?,
                "escape" if is_csv => layout.escape = byte()?,
                "force_quote" if is_csv => {
                    layout.force_quote = text.split(',').map(str::to_owned).collect()
                }
                _ => {
                    return Err(refuse("is not known")
                        .hint("there are FORMAT, HEADER, DELIMITER and NULL, and for csv QUOTE, ESCAPE and FORCE_QUOTE"));
                }
            }
        }
        if layout.escape == 0 {
            layout.escape = layout.quote;
        }
        let is_taken = match format {
            Format::Text => {
                layout.delimiter.is_ascii_alphanumeric() || b"\\.".contains(&layout.delimiter)
            }
            _ => layout.delimiter == layout.quote,
        };
        if is_taken || layout.null.as_bytes().contains(&layout.delimiter) {
            let message = format!(
                "COPY delimiter cannot be \"{}\"",
                char::from(layout.delimiter)
            );
            return Err(Error::new(code::BAD_VALUE, message));
        }
        Ok(Some(layout))
    }
}

/// `tag` says which way the data will go.
fn announce(tag: u8, binary: bool, columns: usize, out: &mut Outbox) {
    out.message(tag, |body| {
        body.put_u8(binary.into());
        body.put_u16(columns as u16);
        (0..columns).for_each(|_| body.put_u16(binary.into()));
    });
}
