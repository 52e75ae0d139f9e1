use tine_schema::Table;

use super::load;
use super::proto::{bytes, message, number, packed};

pub const CPUPROFILE: &str = r#"{"nodes":[
{"id":1,"callFrame":{"functionName":"(root)","url":""},"children":[2]},
{"id":2,"callFrame":{"functionName":"","url":"file:///app/main.js","lineNumber":4},"hitCount":7,"children":[3]},
{"id":3,"callFrame":{"functionName":"sort","url":""}}],
"startTime":1000.5,"endTime":2000,"samples":[3,2,3],"timeDeltas":[10,20,-5]}"#;

/// `inner` is inlined in `outer`, and is called from code that has no name.
pub fn pprof(kinds: [&str; 2]) -> Vec<u8> {
    let strings = [
        "", kinds[0], kinds[1], "count", "inner", "outer", "/bin/app", "tenant", "red",
    ];
    let line = |function| message(4, [number(1, function)]);
    [
        message(1, [number(1, 1), number(2, 3)]),
        message(1, [number(1, 2), number(2, 3)]),
        message(
            2,
            [
                packed(1, [1, 2]),
                packed(2, [3, 4096]),
                message(3, [number(1, 7), number(2, 8)]),
            ],
        ),
        message(2, [number(1, 2), number(2, 1), number(2, 0)]),
        message(3, [number(1, 1), number(5, 6)]),
        message(4, [number(1, 1), line(1), line(2)]),
        message(4, [number(1, 2), number(2, 1)]),
        message(5, [number(1, 1), number(2, 4)]),
        message(5, [number(1, 2), number(2, 5)]),
        strings.map(|string| bytes(6, string)).concat(),
    ]
    .concat()
}

#[test]
fn a_pprof_sample_is_a_row_for_each_thing_that_it_counts() {
    let rows = |kinds| load(pprof(kinds)).select(Table::Stacks, "thread kind weight frames");
    assert_eq!(
        rows(["samples", "cpu"]),
        [
            "tenant=red cpu 3 [inner, outer, [app]]",
            "profile cpu 1 [[app]]"
        ]
    );
    let mut heap = rows(["inuse_objects", "inuse_space"]);
    heap.sort();
    assert_eq!(
        heap,
        [
            "profile inuse_objects 1 [[app]]",
            "tenant=red inuse_objects 3 [inner, outer, [app]]",
            "tenant=red inuse_space 4096 [inner, outer, [app]]"
        ]
    );
}

#[test]
fn a_cpuprofile_has_times_or_else_counts() {
    assert_eq!(
        load(CPUPROFILE).select(Table::Stacks, "ts frames"),
        [
            "1010500 [sort, (anonymous) main.js:5]",
            "1025500 [sort, (anonymous) main.js:5]",
            "1030500 [(anonymous) main.js:5]"
        ]
    );
    let counted = load(CPUPROFILE.replace("[3,2,3]", "[]"));
    assert_eq!(counted.select(Table::Stacks, "ts weight"), ["1000500 7"]);
}
