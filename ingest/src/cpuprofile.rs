//! Reads V8's `.cpuprofile`: a tree of calls, and the node and time of each sample.

use std::borrow::Cow;

use foldhash::HashMap;
use serde::Deserialize;

use crate::Options;
use crate::anomaly::Oddity;
use crate::builder::{FeedBuilder, Head, Legend};
use crate::directory::Track;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::json::{Scanner, leading_keys};
use crate::recorder::{MAX_FRAMES, Recorder};
use crate::text::contains;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Profile<'a> {
    #[serde(borrow)]
    nodes: Vec<Node<'a>>,
    start_time: Microseconds,
    #[serde(default)]
    samples: Vec<u32>,
    #[serde(default)]
    time_deltas: Vec<Microseconds>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node<'a> {
    id: u32,
    #[serde(borrow)]
    call_frame: CallFrame<'a>,
    #[serde(default)]
    hit_count: u32,
    #[serde(default)]
    children: Vec<u32>,
    parent: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CallFrame<'a> {
    #[serde(borrow)]
    function_name: Cow<'a, str>,
    #[serde(borrow, default)]
    url: Cow<'a, str>,
    #[serde(default)]
    line_number: i32,
}

/// In nanoseconds.
struct Microseconds(i64);

impl<'de> Deserialize<'de> for Microseconds {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&serde_json::value::RawValue>::deserialize(deserializer)?.get();
        let nanoseconds = crate::text::decimal(text.trim_matches('"').as_bytes(), 3);
        nanoseconds
            .map(Self)
            .ok_or_else(|| serde::de::Error::custom("a time is no number of microseconds"))
    }
}

pub fn recognises(head: &[u8]) -> bool {
    let keys: Vec<_> = leading_keys(head).collect();
    let has = |key: &str| keys.contains(&key.as_bytes());
    !has("traceEvents") && (has("timeDeltas") || (has("nodes") && contains(head, "\"callFrame\"")))
}

pub fn read(input: &mut Input, builder: &FeedBuilder, _: &Options) -> Result<Box<dyn Legend>> {
    let bytes = input.read_whole(builder.budget().record)?;
    let mut recorder = Recorder::new(builder, "v8");
    let mut scanner = Scanner::new(&bytes, 0);
    let mut repaired = Vec::new();
    // A syntax error that is past repair is left for the parser to place.
    let text = match scanner.copy_value(&mut repaired) {
        Ok(()) if scanner.repairs != Default::default() => &repaired,
        _ => &bytes,
    };
    scanner.repairs.report(recorder.anomalies(), 0);
    let profile: Profile = serde_json::from_slice(text).map_err(|error| {
        Error::invalid(
            format!("it is not a whole CPU profile: {error}"),
            "save it again, from DevTools or with node --cpu-prof",
        )
    })?;
    let size = bytes.len() as u64;
    let mut parents: HashMap<_, _> = profile
        .nodes
        .iter()
        .filter_map(|node| Some((node.id, node.parent?)))
        .collect();
    let mut names = HashMap::default();
    for node in &profile.nodes {
        parents.extend(node.children.iter().map(|&child| (child, node.id)));
        let CallFrame {
            function_name,
            url,
            line_number,
        } = &node.call_frame;
        let name = match (&**function_name, url.rsplit('/').next()) {
            ("(root)", _) => continue,
            ("", None | Some("")) => "(anonymous)".into(),
            ("", Some(file)) => format!("(anonymous) {file}:{}", i64::from(*line_number) + 1),
            (name, _) => name.into(),
        };
        names.insert(node.id, recorder.directory.frame(name.as_bytes()));
    }
    let index_of: HashMap<_, _> = profile
        .nodes
        .iter()
        .enumerate()
        .map(|(index, node)| (node.id, index))
        .collect();
    let link = |node: &Node| {
        (
            names.get(&node.id).copied(),
            parents
                .get(&node.id)
                .and_then(|parent| index_of.get(parent).copied()),
        )
    };
    let tree: Vec<_> = profile.nodes.iter().map(link).collect();

    let track = recorder.track(Track::Named {
        kind: "thread",
        name: b"JavaScript",
        pid: None,
    });
    let mut frames = Vec::new();
    let mut record = |id: u32, ts: Option<i64>, weight: u32, position: u64| {
        match (index_of.get(&id), ts) {
            (None, _) => recorder.note(Oddity::UNDEFINED_REFERENCE, position),
            (_, None) => recorder.note(Oddity::INVALID_TIME, position),
            (Some(&leaf), Some(ts)) => {
                let line = std::iter::successors(Some(leaf), |&node| tree[node].1)
                    .take(tree.len().min(MAX_FRAMES + 2));
                frames.clear();
                frames.extend(line.filter_map(|node| tree[node].0));
                recorder.stack(
                    Head::on(track, ts, position),
                    b"cpu",
                    weight.into(),
                    &frames,
                );
            }
        }
        recorder.pace(size)
    };
    let mut ts = Some(profile.start_time.0);
    for (index, &id) in profile.samples.iter().enumerate() {
        ts = ts
            .zip(profile.time_deltas.get(index))
            .and_then(|(ts, step)| ts.checked_add(step.0));
        record(id, ts, 1, index as u64)?;
    }
    if profile.samples.is_empty() {
        for (position, node) in (0..)
            .zip(&profile.nodes)
            .filter(|(_, node)| node.hit_count > 0)
        {
            record(node.id, ts, node.hit_count, position)?;
        }
    }
    recorder.directory.clock = Some("monotonic".into());
    recorder.finish()
}
