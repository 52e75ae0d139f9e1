//! What spans, metrics and log records mean to the feed builder.

use serde_json::{Map, Value as Json};
use tine_schema::Feedlet;
use twox_hash::XxHash3_64;

use super::attributes::{write_members, write_value};
use crate::anomaly::Oddity;
use crate::args::Args;
use crate::builder::{Head, Lineage, NONE};
use crate::directory::{Track, short_name};
use crate::error::Result;
use crate::json::members;
use crate::recorder::Recorder;
use crate::secrets::remove_environment;
use crate::wire::{self, Kind, Value};

const SPAN_KINDS: [&str; 5] = ["internal", "server", "client", "producer", "consumer"];
/// A resource's attributes are among the feed's properties up to this size.
const RESOURCE_BYTES: usize = 8 << 10;
const NO_RECORDED_VALUE: u64 = 1;

/// A service, and the scope whose items are passing.
pub struct Resource<'r, 'a> {
    recorder: &'r mut Recorder<'a>,
    service: Feedlet,
    /// Tells it from the other instances of its service.
    id: u64,
    category: u32,
    args: Args,
}

impl<'r, 'a> Resource<'r, 'a> {
    /// Of a resource that is cut short, the whole items are kept.
    pub fn record(
        recorder: &'r mut Recorder<'a>,
        bytes: &[u8],
        start: u64,
        keep_environment: bool,
    ) -> Result<()> {
        let mut resource = Self::new(recorder, bytes, keep_environment);
        let scopes = wire::fields_so_far(bytes).filter(|field| matches!(field.0, 2 | 1000));
        for (_, scope) in scopes {
            let name = wire::repeated(scope.bytes, 1)
                .last()
                .and_then(|scope| wire::pick(scope.bytes, [1]));
            resource.category = resource
                .recorder
                .category(name.unwrap_or_default()[0].bytes);
            let is_last = scope.bytes.as_ptr_range().end == bytes.as_ptr_range().end;
            for field in wire::fields(scope.bytes) {
                let position =
                    start + wire::offset(bytes, field.map_or(scope.bytes, |field| field.1.bytes));
                let outcome = match field {
                    Some((2, item)) => resource.item(item.bytes, position),
                    None if !is_last || scope.bits == scope.bytes.len() as u64 => None,
                    _ => Some(()),
                };
                if outcome.is_none() {
                    resource.recorder.note(Oddity::MALFORMED_RECORD, position);
                }
                resource.recorder.check_piece(position)?;
            }
        }
        Ok(())
    }

    fn new(recorder: &'r mut Recorder<'a>, bytes: &[u8], keep_environment: bool) -> Self {
        let mut args = Args::default();
        let resource = wire::repeated(bytes, 1).last().unwrap_or_default().bytes;
        if write_members(resource, 1, &mut args).is_none() {
            args.clear();
        }
        let json = args.finish();
        let attribute = |name: &str| {
            let (_, value) = members(json).find(|(key, _)| key.raw == name.as_bytes())?;
            serde_json::from_slice::<Json>(value)
                .ok()
                .filter(|value| !value.is_array() && !value.is_object())
        };
        let name = attribute("service.name");
        let name: String = short_name(
            name.as_ref()
                .and_then(Json::as_str)
                .unwrap_or("unknown_service")
                .as_bytes(),
        )
        .into();
        let identity = [
            "service.name",
            "service.namespace",
            "service.instance.id",
            "host.name",
            "process.pid",
        ]
        .map(attribute);
        let id = XxHash3_64::oneshot(Json::from_iter(identity).to_string().as_bytes());
        let kept =
            (json.len() <= RESOURCE_BYTES).then(|| serde_json::from_slice::<Map<_, _>>(json).ok());
        if let Some(mut attributes) = kept.flatten() {
            if !keep_environment {
                remove_environment(&mut attributes);
            }
            recorder
                .directory
                .properties
                .insert(name.clone(), attributes.into());
        }
        let pid = attribute("process.pid").and_then(|pid| pid.as_i64());
        let service = Feedlet {
            process: Some(name.clone()),
            name,
            kind: "service".into(),
            pid,
            tid: None,
        };
        Self {
            recorder,
            service,
            id,
            category: NONE,
            args,
        }
    }

    /// Nothing but its fields says which of the three an item is.
    #[inline]
    fn item(&mut self, item: &[u8], position: u64) -> Option<()> {
        let [first, second, start, observed] = wire::pick(item, [1, 2, 7, 11])?;
        if first.kind == Kind::Fixed64
            || observed.kind == Kind::Fixed64
            || first.kind != Kind::Bytes && start.kind != Kind::Fixed64
        {
            self.log(item, position)
        } else if start.kind == Kind::Fixed64
            || (first.bytes.len(), second.bytes.len()) == (16, 8) && !first.bytes.is_ascii()
        {
            self.span(item, position)
        } else {
            self.metric(item, position)
        }
    }

    #[inline]
    fn head(&mut self, name: &[u8], time: Value, position: u64) -> Option<Head> {
        let Some(ts) = i64::try_from(time.bits)
            .ok()
            .filter(|_| time.kind == Kind::Fixed64)
        else {
            self.recorder.note(Oddity::INVALID_TIME, position);
            return None;
        };
        self.recorder
            .directory
            .feedlets
            .entry(self.id)
            .or_insert_with(|| self.service.clone());
        Some(Head {
            category: self.category,
            ..self
                .recorder
                .head(Track::Described(self.id), name, ts, position)
        })
    }

    #[inline]
    fn write_ids(&mut self, trace: Value, span: Value) {
        for (key, id) in [("trace_id", trace), ("span_id", span)]
            .iter()
            .filter(|(_, id)| !id.bytes.is_empty())
        {
            // Each of a span's events has a copy, and no true id is longer.
            self.args
                .key(key)
                .hexadecimal(&id.bytes[..id.bytes.len().min(16)]);
        }
    }

    #[inline]
    fn span(&mut self, span: &[u8], position: u64) -> Option<()> {
        let [
            trace,
            id,
            parent,
            name,
            kind,
            start,
            end,
            status,
            event,
            link,
        ] = wire::pick(span, [1, 2, 4, 5, 6, 7, 8, 15, 11, 13])?;
        let Some(head) = self.head(name.bytes, start, position) else {
            return Some(());
        };
        let family = XxHash3_64::oneshot(trace.bytes);
        let has_parent = parent.bytes.iter().any(|&byte| byte != 0);
        let lineage = Lineage {
            family,
            id: XxHash3_64::oneshot_with_seed(family, id.bytes),
            parent: has_parent.then(|| XxHash3_64::oneshot_with_seed(family, parent.bytes)),
        };
        self.args.clear();
        write_members(span, 9, &mut self.args)?;
        self.write_ids(trace, id);
        if has_parent {
            self.args.key("parent_span_id").hexadecimal(parent.bytes);
        }
        if let Some(kind) = SPAN_KINDS.get((kind.bits as usize).wrapping_sub(1)) {
            self.args.key("span_kind").text(kind);
        }
        let [message, code] = wire::pick(status.bytes, [2, 3])?;
        if code.bits > 0 {
            self.args
                .key("status_code")
                .text(if code.bits == 1 { "ok" } else { "error" });
        }
        if !message.bytes.is_empty() {
            self.args.key("status_message").text(message.bytes);
        }
        let Some(dur) = self
            .recorder
            .duration(head.ts, end.bits.try_into().ok(), position)
        else {
            return Some(());
        };
        self.recorder.span(head, dur, lineage, self.args.finish());
        if event.kind != Kind::Bytes && link.kind != Kind::Bytes {
            return Some(());
        }
        for event in wire::repeated(span, 11) {
            let [time, name] = wire::pick(event.bytes, [1, 2])?;
            self.args.clear();
            write_members(event.bytes, 3, &mut self.args)?;
            self.write_ids(trace, id);
            if let Some(head) =
                self.head(name.bytes, time, position + wire::offset(span, event.bytes))
            {
                self.recorder.event(head, self.args.finish());
            }
        }
        for link in wire::repeated(span, 13) {
            let [trace, id] = wire::pick(link.bytes, [1, 2])?;
            let position = position + wire::offset(span, link.bytes);
            let head = Head {
                name: self.recorder.name(b"link", position),
                position,
                ..head
            };
            self.recorder.link(
                head,
                XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(trace.bytes), id.bytes),
                lineage,
            );
        }
        Some(())
    }

    fn log(&mut self, record: &[u8], position: u64) -> Option<()> {
        let [time, observed, severity, body, trace, span, name] =
            wire::pick(record, [1, 11, 3, 5, 9, 10, 12])?;
        self.args.clear();
        write_value(body.bytes, self.args.key("body"))?;
        if !severity.bytes.is_empty() {
            self.args.key("severity").text(severity.bytes);
        }
        write_members(record, 6, &mut self.args)?;
        self.write_ids(trace, span);
        let name = if name.bytes.is_empty() {
            b"log"
        } else {
            name.bytes
        };
        if let Some(head) = self.head(name, if time.bits == 0 { observed } else { time }, position)
        {
            self.recorder.event(head, self.args.finish());
        }
        Some(())
    }

    fn metric(&mut self, metric: &[u8], position: u64) -> Option<()> {
        let name = short_name(wire::pick(metric, [1])?[0].bytes);
        let Some((kind, data)) = wire::fields(metric)
            .flatten()
            .find(|field| matches!(field.0, 5 | 7 | 9..=11))
        else {
            self.recorder.note(Oddity::UNSUPPORTED, position);
            return Some(());
        };
        for point in wire::repeated(data.bytes, 1) {
            let (attributes, flags) = match kind {
                9 => (9, 10),
                10 => (1, 10),
                _ => (7, 8),
            };
            let [time, fourth, sum, whole, flags] = wire::pick(point.bytes, [3, 4, 5, 6, flags])?;
            let is_there = |value: Value| value.kind == Kind::Fixed64;
            let values = match kind {
                _ if flags.bits & NO_RECORDED_VALUE != 0 => continue,
                5 | 7 if is_there(whole) => [Some(("", whole.int() as f64)), None],
                5 | 7 if is_there(fourth) => [Some(("", fourth.double())), None],
                5 | 7 => {
                    self.recorder.note(Oddity::INVALID_COUNTER, position);
                    continue;
                }
                _ => [
                    Some((" count", fourth.bits as f64)),
                    is_there(sum).then_some((" sum", sum.double())),
                ],
            };
            self.args.clear();
            write_members(point.bytes, attributes, &mut self.args)?;
            let mut labels: Vec<_> = members(self.args.finish())
                .map(|(key, value)| {
                    [
                        key.raw,
                        value
                            .strip_prefix(b"\"")
                            .and_then(|text| text.strip_suffix(b"\""))
                            .unwrap_or(value),
                    ]
                    .join(&b'=')
                })
                .collect();
            labels.sort_unstable();
            for (suffix, value) in values.into_iter().flatten() {
                let name = [&name, suffix].concat();
                let position = position + wire::offset(metric, point.bytes);
                if let Some(head) = self.head(name.as_bytes(), time, position) {
                    let track = self.series(&name, &labels.join(&b' '));
                    self.recorder.sample(Head { track, ..head }, value);
                }
            }
        }
        Some(())
    }

    /// Each set of a metric's attributes is a feedlet.
    fn series(&mut self, name: &str, labels: &[u8]) -> u32 {
        let id = XxHash3_64::oneshot_with_seed(
            XxHash3_64::oneshot_with_seed(self.id, name.as_bytes()),
            labels,
        );
        self.recorder
            .directory
            .feedlets
            .entry(id)
            .or_insert_with(|| Feedlet {
                name: if labels.is_empty() {
                    name.into()
                } else {
                    format!("{name} {}", short_name(labels))
                },
                kind: "counter".into(),
                ..self.service.clone()
            });
        self.recorder.track(Track::Described(id))
    }
}
