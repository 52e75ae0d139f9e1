use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1 as metrics;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as trace;
use prost::Message;
use tine_schema::Table;

use super::load;

/// A child that outlives its parent and precedes it, a link from another trace, and two metrics.
pub const JSON: &str = r#"{"resourceSpans":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]},"scopeSpans":[{"spans":[{"traceId":"01010101010101010101010101010101","spanId":"0202020202020202","parentSpanId":"0101010101010101","name":"child","startTimeUnixNano":"20","endTimeUnixNano":"90","attributes":[{"key":"rows","value":{"intValue":"-3"}}],"events":[{"timeUnixNano":"25","name":"retry"}],"status":{"code":2}},{"traceId":"01010101010101010101010101010101","spanId":"0101010101010101","name":"root","kind":2,"startTimeUnixNano":"10","endTimeUnixNano":"50"},{"traceId":"02020202020202020202020202020202","spanId":"0101010101010101","name":"batch","startTimeUnixNano":"15","endTimeUnixNano":"30","links":[{"traceId":"01010101010101010101010101010101","spanId":"0202020202020202"}]}]}]}]}
{"resourceMetrics":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]},"scopeMetrics":[{"metrics":[{"name":"load","gauge":{"dataPoints":[{"timeUnixNano":"30","asDouble":0.5,"attributes":[{"key":"rows","value":{"intValue":-3}}]},{"timeUnixNano":"30","asInt":"0"}]}},{"name":"wait","histogram":{"dataPoints":[{"timeUnixNano":"40","count":"2","sum":7.5}]}}]}]}]}
"#;

/// The same, as the protocol's own library encodes it.
pub fn protobuf() -> Vec<u8> {
    let pair = |key: &str, value| KeyValue {
        key: key.into(),
        value: Some(AnyValue { value: Some(value) }),
        ..KeyValue::default()
    };
    let resource = Some(Resource {
        attributes: vec![pair(
            "service.name",
            any_value::Value::StringValue("shop".into()),
        )],
        ..Resource::default()
    });
    let rows = vec![pair("rows", any_value::Value::IntValue(-3))];
    let span = |trace, id, name: &str, start, end| trace::Span {
        trace_id: vec![trace; 16],
        span_id: vec![id; 8],
        name: name.into(),
        start_time_unix_nano: start,
        end_time_unix_nano: end,
        ..Default::default()
    };
    let child = trace::Span {
        parent_span_id: vec![1; 8],
        attributes: rows.clone(),
        events: vec![trace::span::Event {
            time_unix_nano: 25,
            name: "retry".into(),
            ..Default::default()
        }],
        status: Some(trace::Status {
            code: 2,
            ..Default::default()
        }),
        ..span(1, 2, "child", 20, 90)
    };
    let links = vec![trace::span::Link {
        trace_id: vec![1; 16],
        span_id: vec![2; 8],
        ..Default::default()
    }];
    let spans = vec![
        child,
        trace::Span {
            kind: 2,
            ..span(1, 1, "root", 10, 50)
        },
        trace::Span {
            links,
            ..span(2, 1, "batch", 15, 30)
        },
    ];
    let scope_spans = vec![trace::ScopeSpans {
        spans,
        ..Default::default()
    }];
    let resource_spans = vec![trace::ResourceSpans {
        resource: resource.clone(),
        scope_spans,
        ..Default::default()
    }];

    use metrics::metric::Data;
    use metrics::number_data_point::Value;
    let point = |value, attributes| metrics::NumberDataPoint {
        time_unix_nano: 30,
        value: Some(value),
        attributes,
        ..Default::default()
    };
    let gauge = metrics::Gauge {
        data_points: vec![
            point(Value::AsDouble(0.5), rows),
            point(Value::AsInt(0), Vec::new()),
        ],
    };
    let data_points = vec![metrics::HistogramDataPoint {
        time_unix_nano: 40,
        count: 2,
        sum: Some(7.5),
        ..Default::default()
    }];
    let histogram = metrics::Histogram {
        data_points,
        ..Default::default()
    };
    let metric = |name: &str, data| metrics::Metric {
        name: name.into(),
        data: Some(data),
        ..Default::default()
    };
    let metrics = vec![
        metric("load", Data::Gauge(gauge)),
        metric("wait", Data::Histogram(histogram)),
    ];
    let scope_metrics = vec![metrics::ScopeMetrics {
        metrics,
        ..Default::default()
    }];
    let resource_metrics = vec![metrics::ResourceMetrics {
        resource,
        scope_metrics,
        ..Default::default()
    }];
    // The collector's files have each request's length before it.
    let second = metrics::MetricsData { resource_metrics }.encode_to_vec();
    [
        trace::TracesData { resource_spans }.encode_to_vec(),
        (second.len() as u32).to_be_bytes().into(),
        second,
    ]
    .concat()
}

#[test]
fn spans_have_their_stated_parents_and_metrics_are_samples() {
    let feed = load(JSON);
    assert_eq!(feed.anomalies(), []);
    assert_eq!(
        feed.select(Table::Intervals, "thread name depth self_dur"),
        ["shop root 0 10", "shop batch 0 15", "shop child 1 70"]
    );
    let intervals = feed.rows(Table::Intervals);
    assert_eq!(intervals[2]["parent_id"], intervals[0]["id"]);
    assert_eq!(
        intervals[2]["args"],
        r#"{"rows":-3,"trace_id":"01010101010101010101010101010101","span_id":"0202020202020202","parent_span_id":"0101010101010101","status_code":"error"}"#
    );
    assert_eq!(feed.flows(), ["child>batch"]);
    assert_eq!(feed.select(Table::Events, "ts name"), ["25 retry"]);
    assert_eq!(
        feed.select(Table::Samples, "thread name value"),
        [
            "load rows=-3 load 0.5",
            "load load 0.0",
            "wait count wait count 2.0",
            "wait sum wait sum 7.5"
        ]
    );
}

#[test]
fn every_spelling_gives_the_same_rows() {
    let documents: Vec<serde_json::Value> = JSON
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let by_a_plain_library = JSON
        .replace("resourceSpans", "resource_spans")
        .replace("startTimeUnixNano", "start_time_unix_nano")
        .replace(r#""0202020202020202""#, r#""AgICAgICAgI=""#)
        .replace(r#""kind":2"#, r#""kind":"SPAN_KIND_SERVER""#);
    let spellings = [
        protobuf(),
        by_a_plain_library.into(),
        format!("{:#}\n{:#}", documents[0], documents[1]).into(),
        serde_json::to_vec(&documents).unwrap(),
    ];
    for spelling in spellings {
        assert_eq!(
            load(&spelling).tables,
            load(JSON).tables,
            "{}",
            spelling.escape_ascii()
        );
    }
}

#[test]
fn a_cut_batch_keeps_its_whole_spans() {
    let before = |bytes: &[u8]| bytes[..memchr::memmem::find(bytes, b"batch").unwrap()].to_vec();
    for cut in [before(JSON.as_bytes()), before(&protobuf())] {
        let feed = load(cut);
        assert_eq!(feed.select(Table::Intervals, "name"), ["root", "child"]);
        assert_eq!(feed.anomalies(), [("truncated", 1)]);
    }
}

#[test]
fn a_cycle_of_parents_is_broken_and_logs_are_events() {
    let feed = load(JSON.replace(
        r#""name":"root""#,
        r#""name":"root","parentSpanId":"0202020202020202""#,
    ));
    assert_eq!(feed.anomalies(), [("parent_cycle", 1)]);
    let logs = r#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"observedTimeUnixNano":"5","severityText":"WARN","body":{"stringValue":"full"}}]}]}]}"#;
    assert_eq!(
        load(logs).select(Table::Events, "ts name args"),
        [r#"5 log {"body":"full","severity":"WARN"}"#]
    );
}
