use tine_schema::Table;

use super::load;

pub const SCRIPT: &str = "\
# captured on: a day
my task 2  5/6  [001]  1.000001:  1000 cycles:u: \n\
\t  55d0 Filter::run(float const*, int) const+0x24 (/opt/Player (beta)/player)
\t  7f22 [unknown] (/usr/lib/libc.so.6)

my task 2  5/6  [001]  1.000002: sched:sched_switch: prev_comm=my task 2 prev_pid=6 prev_prio=120 prev_state=D ==> next_comm=idle next_pid=0 next_prio=120
\tffff81 schedule ([kernel.kallsyms])

my task 2  5/6  [001]  1.000003: PERF_RECORD_SWITCH OUT
my task 2  5/6  [000]  1.000007: PERF_RECORD_SWITCH IN
       my task 2  5/6  [000]  1.000008:  1 page-faults:  4011 touch (/opt/player)
my task 2  5/6  [000]  1.000009: PERF_RECORD_SWITCH OUT preempt
";

pub const STAT: &str = "\
# started on a day

     0,100000001;CPU1;8,5;msec;task-clock;100;100,00;0,8;CPUs utilized
     0,100000001;CPU1;<not counted>;;cycles;0;100,00;;
     0,100000001;CPU1;;;;;;0,5;stalled cycles per insn
     0,200000001;CPU1;7;;cpu/event=0x3c,umask=0/;100;50,00;;
";

#[test]
fn a_scripts_records_are_stacks_and_states() {
    let feed = load(SCRIPT);
    assert_eq!(feed.anomalies(), []);
    assert_eq!(
        feed.select(Table::Stacks, "thread kind frames"),
        [
            "my task 2 cpu [Filter::run(float const*, int) const, [libc.so.6]]",
            "my task 2 wait [schedule]",
            "my task 2 page-faults [touch]"
        ]
    );
    assert_eq!(
        feed.select(Table::States, "dur state cpu"),
        ["5000 io -", "2000 running 0"]
    );
}

#[test]
fn counts_are_samples_in_any_of_perfs_layouts() {
    let feed = load(STAT);
    assert_eq!(feed.anomalies(), []);
    assert_eq!(
        feed.select(Table::Samples, "ts name value"),
        [
            "100000001 task-clock CPU1 8.5",
            "200000001 cpu/event=0x3c,umask=0/ CPU1 7.0"
        ]
    );
    let socket = load("1.5,S0,4,12,,cpu/event=0x3c,umask=0/,100,100.00,,\n");
    assert_eq!(
        socket.select(Table::Samples, "name value"),
        ["cpu/event=0x3c,umask=0/ S0 12.0"]
    );
    let json = load(
        r#"{"interval" : 0.5, "cpu" : "2", "counter-value" : "9.000000", "unit" : "", "event" : "cycles"}"#,
    );
    assert_eq!(
        json.select(Table::Samples, "ts name value"),
        ["500000000 cycles CPU2 9.0"]
    );
}

fn words<const N: usize>(words: [u64; N]) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

pub fn record(kind: u64, misc: u64, body: &[u8]) -> Vec<u8> {
    [
        &words([kind | misc << 32 | (body.len() as u64 + 8) << 48]),
        body,
    ]
    .concat()
}

fn padded(text: &[u8]) -> Vec<u8> {
    [text, &[0; 8][text.len() % 8..]].concat()
}

/// Records have a thread, a time and an identifier; samples also a callchain and raw data.
fn attribute(kind: u64, config: u64) -> Vec<u8> {
    words([
        kind | 64 << 32,
        config,
        0,
        0b110 | 1 << 5 | 1 << 10 | 1 << 16,
        0,
        1 << 18,
        0,
        0,
    ])
}

const FORMAT: &str = "name: sched_waking\nID: 300\nformat:\n\
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n\n\
\tfield:__data_loc char[] comm;\toffset:4;\tsize:4;\tsigned:0;\n\
\tfield:pid_t pid;\toffset:8;\tsize:4;\tsigned:1;\n\
\tfield:short prio;\toffset:12;\tsize:2;\tsigned:1;\n\nprint fmt: \"\"\n";

/// Process 5 maps `path` at 0x10000 and forks 6, whose sample comes a round before both.
fn records(path: &[u8], offset: u64) -> Vec<u8> {
    let thread = |id: u64| id << 32 | id;
    let side = |kind, misc, body: Vec<u8>, id, time| {
        record(kind, misc, &[body, words([thread(id), time, 1])].concat())
    };
    let user = -512_i64 as u64;
    let raw = [
        &20_u32.to_le_bytes()[..],
        &[0, 0, 0, 0, 14, 0, 5, 0, 5, 0, 0, 0, 255, 255],
        b"main\0\0",
    ]
    .concat();
    [
        record(
            9,
            2,
            &words([
                1,
                thread(6),
                40,
                3,
                user,
                0x10000 + offset,
                0x9000_0000_0000,
                4,
            ]),
        ),
        record(68, 0, &[]),
        side(3, 0, [words([thread(5)]), padded(b"main")].concat(), 5, 10),
        side(
            1,
            2,
            [words([thread(5), 0x10000, 1 << 32, 0]), padded(path)].concat(),
            5,
            20,
        ),
        side(7, 0, words([5 << 32 | 6, 5 << 32 | 6, 30]), 5, 30),
        side(14, 0, Vec::new(), 6, 35),
        record(68, 0, &[]),
        record(9, 2, &[words([2, thread(6), 45, 0]), raw].concat()),
        side(14, 1 << 13, Vec::new(), 6, 50),
    ]
    .concat()
}

fn file(records: &[u8]) -> Vec<u8> {
    let attributes = [
        attribute(1, 0),
        words([264, 8]),
        attribute(2, 300),
        words([272, 8]),
    ]
    .concat();
    let (size, end) = (records.len() as u64, 280 + records.len() as u64);
    let header = words([
        104,
        80,
        104,
        160,
        280,
        size,
        0,
        0,
        1 << 1 | 1 << 29,
        0,
        0,
        0,
    ]);
    let features = words([
        end + 56,
        FORMAT.len() as u64,
        end + 32,
        24,
        1,
        1_700_000_000_000_000_010,
        10,
    ]);
    [
        b"PERFILE2",
        &header[..],
        &attributes,
        &words([1, 2]),
        records,
        &features,
        FORMAT.as_bytes(),
    ]
    .concat()
}

pub fn pipe(records: &[u8]) -> Vec<u8> {
    let declare =
        |kind, config, id| record(64, 0, &[attribute(kind, config), words([id])].concat());
    let formats = padded(FORMAT.as_bytes());
    let tracing_data = record(66, 0, &words([formats.len() as u64]));
    [
        b"PERFILE2",
        &words([16])[..],
        &declare(1, 0, 1),
        &declare(2, 300, 2),
        &tracing_data,
        &formats,
        records,
    ]
    .concat()
}

pub fn sample() -> Vec<u8> {
    file(&records(b"/nowhere/app", 0))
}

pub fn compressed_sample() -> Vec<u8> {
    let stream = zstd::encode_all(&records(b"/nowhere/app", 0)[..], 1).unwrap();
    pipe(
        &stream
            .chunks(50)
            .flat_map(|piece| record(81, 0, piece))
            .collect::<Vec<_>>(),
    )
}

#[test]
fn records_are_taken_in_time_order_from_a_file_or_a_pipe() {
    for bytes in [sample(), compressed_sample()] {
        let feed = load(bytes);
        assert_eq!(feed.anomalies(), [("missing_symbols", 1)]);
        assert_eq!(
            feed.select(Table::Stacks, "thread ts kind frames"),
            ["main 40 cpu [[app], [unknown]]"]
        );
        assert_eq!(
            feed.select(Table::Events, "name args"),
            [r#"sched_waking {"comm":"main","pid":5,"prio":-1}"#]
        );
        assert_eq!(
            feed.select(Table::States, "ts dur state"),
            ["35 15 running", "45 5 runnable"]
        );
    }
    assert_eq!(
        load(sample()).description.wall_offset,
        Some(1_700_000_000_000_000_000)
    );
}

#[test]
fn a_killed_recording_keeps_its_whole_records() {
    let mut bytes = sample();
    bytes[48..56].fill(0);
    bytes.truncate(280 + records(b"/nowhere/app", 0).len() - 4);
    let feed = load(bytes);
    assert!(feed.anomalies().contains(&("truncated", 1)));
    assert_eq!(feed.select(Table::Stacks, "ts"), ["40", "45"]);
}

#[cfg(target_os = "linux")]
#[test]
fn addresses_are_named_from_a_binary_that_is_there() {
    let address = (sample as fn() -> Vec<u8> as usize) as u64;
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let offset = maps.lines().find_map(|line| {
        let numbers: Vec<_> = line
            .split([' ', '-'])
            .take(8)
            .filter_map(|word| u64::from_str_radix(word, 16).ok())
            .collect();
        (numbers[0]..numbers[1])
            .contains(&address)
            .then(|| address - numbers[0] + numbers[2])
    });
    let program = std::env::current_exe().unwrap();
    let feed = load(file(&records(
        program.as_os_str().as_encoded_bytes(),
        offset.unwrap(),
    )));
    assert_eq!(
        feed.select(Table::Stacks, "leaf"),
        ["tine_ingest::tests::perf::sample"]
    );
}
