//! Reads OpenTelemetry's protocol, on all threads at once: traces, metrics and logs.
//!
//! All three are lists of resources, with scopes, with items. JSON is first turned into the
//! protobuf that it stands for, so that one piece of code says what either means.

mod attributes;
mod items;
mod json;

use crate::anomaly::Oddity;
use crate::builder::{FeedBuilder, Legend};
use crate::directory::Directory;
use crate::error::Result;
use crate::input::Input;
use crate::json::leading_keys;
use crate::lines::{Pieces, has_object_lines};
use crate::recorder::Recorder;
use crate::text::{is_binary, is_json};
use crate::wire::{self, Frame, Kind, Records};
use crate::{Options, parallel};
use items::Resource;

pub fn recognises(head: &[u8]) -> bool {
    leading_keys(head).any(json::holds_resources) || (is_binary(head) && starts_with_resource(head))
}

/// Perfetto's packets are framed alike, but soon hold a number where these hold only messages.
fn starts_with_resource(mut head: &[u8]) -> bool {
    let (Frame::Whole(resource) | Frame::Cut(_, resource)) = wire::frame(&mut head) else {
        return false;
    };
    let is_envelope = |message| {
        wire::fields_so_far(message)
            .all(|(number, value)| matches!(number, 1..=3 | 1000) && value.kind == Kind::Bytes)
    };
    let is_list = |message| {
        wire::fields_so_far(message)
            .next()
            .is_none_or(|(number, value)| number == 2 || value.kind == Kind::Bytes)
    };
    let mut parts = wire::fields_so_far(resource).peekable();
    parts.peek().is_some()
        && is_envelope(resource)
        && parts.all(|(number, part)| match number {
            1 => is_list(part.bytes),
            3 => true,
            _ => {
                is_envelope(part.bytes)
                    && wire::fields_so_far(part.bytes).all(|(number, item)| {
                        number == 3
                            || wire::fields_so_far(item.bytes).next().is_none_or(
                                |(number, first)| (number, first.kind) != (1, Kind::Varint),
                            )
                    })
            }
        })
}

pub fn read(
    input: &mut Input,
    builder: &FeedBuilder,
    options: &Options,
) -> Result<Box<dyn Legend>> {
    let mut directory = Directory::new("otlp");
    (directory.clock, directory.wall_offset) = (Some("realtime".into()), Some(0));
    let resources = |recorder: &mut Recorder, bytes: &[u8], start: u64| {
        let mut rest = bytes;
        while !rest.is_empty() {
            let position = start + wire::offset(bytes, rest);
            let (resource, is_cut) = match wire::frame(&mut rest) {
                Frame::Whole(resource) => (resource, false),
                Frame::Cut(_, start) => (start, true),
                Frame::Broken => (&[][..], true),
            };
            Resource::record(recorder, resource, position, options.keep_environment)?;
            if is_cut {
                recorder.note(Oddity::TRUNCATED, position);
                break;
            }
        }
        Ok(())
    };
    let directory = if is_json(input.head()) && !is_binary(input.head()) {
        let has_lines = has_object_lines(input.head());
        let mut pieces = Pieces::new(input, builder);
        let next = || pieces.objects(has_lines);
        parallel::read_pieces(builder, directory, next, |recorder, text, start| {
            json::documents(recorder, &text, start, |recorder, bytes, position| {
                resources(recorder, bytes, position)
            })
        })?
    } else {
        let mut records = Records::new(input, builder);
        parallel::read_pieces(
            builder,
            directory,
            || records.piece(),
            |recorder, bytes, start| resources(recorder, &bytes, start),
        )?
    };
    Ok(Box::new(directory))
}
