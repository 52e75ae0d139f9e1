//! What the name of a function tells, in the spellings of Java, C++, Rust, Python, Go and
//! JavaScript.

use std::borrow::Cow;

/// The name without a source position or a signature: `Queue.put (queue.py:122)` and
/// `Queue.put(int)` are both `Queue.put`.
pub fn short(name: &str) -> &str {
    // Go's `pkg.(*Type).Method` and C++'s `(anonymous namespace)::f` have brackets inside.
    let last_scope = name.rfind(")::");
    let opens_tail = |&(at, _): &(usize, &str)| {
        at > 0 && !name[..at].ends_with(['.', ':']) && last_scope < Some(at)
    };
    let tail = name.match_indices('(').find(opens_tail);
    let name = tail.map_or(name, |(at, _)| name[..at].trim_end());
    // GCC and LLVM mark their copies of a function, as in `f.isra.0.cold`.
    let is_mark =
        |part: &str| ["constprop", "isra", "part", "lto_priv", "llvm", "cold"].contains(&part);
    let mut bare = name;
    while let Some((stem, last)) = bare.rsplit_once('.') {
        bare = match stem.rsplit_once('.') {
            Some((stem, mark)) if is_mark(mark) && last.parse::<u64>().is_ok() => stem,
            _ if last == "cold" && !stem.starts_with(char::is_uppercase) => stem,
            _ => break,
        };
    }
    bare
}

/// What stays of a name from one build or run to the next: it lacks a source position such as
/// ` (queue.py:122)`, and the address and numbers of a Java lambda.
pub fn lasting(name: &str) -> Cow<'_, str> {
    let is_position = |tail: &str| {
        let line = tail
            .strip_suffix(')')
            .and_then(|tail| tail.rsplit_once(':'));
        line.is_some_and(|(_, line)| line.parse::<u32>().is_ok())
    };
    let name = match name.rsplit_once(" (") {
        Some((bare, tail)) if is_position(tail) => bare,
        _ => name,
    };
    match name.split_once("$$Lambda") {
        Some((class, rest)) => format!("{class}$$Lambda.{}", class_and_method(rest).1).into(),
        None => name.into(),
    }
}

/// What qualifies the name, and the method. The class is empty if there is none.
pub fn class_and_method(name: &str) -> (&str, &str) {
    let name = short(name);
    let (mut nesting, mut split) = (0_usize, None);
    for (at, byte) in name.bytes().enumerate() {
        match byte {
            b'<' | b'(' | b'[' => nesting += 1,
            b'>' | b')' | b']' => nesting = nesting.saturating_sub(1),
            _ if nesting > 0 => {}
            b'.' | b'#' => split = Some((at, at + 1)),
            b':' if name[..at].ends_with(':') => split = Some((at - 1, at + 1)),
            // A phrase such as `GET /index.html` is no qualified name.
            b' ' => return ("", name),
            _ => {}
        }
    }
    match split {
        Some((end, start)) if start < name.len() => (&name[..end], &name[start..]),
        _ => ("", name),
    }
}

/// The last part of a qualified name, without type arguments.
fn unqualified(name: &str) -> &str {
    let plain = name.split('<').next().unwrap_or(name);
    plain.rsplit(['.', ':', '/']).next().unwrap_or(plain)
}

/// The class without its package, and the method: `java.util.HashMap.put` is `HashMap.put`.
pub fn brief(name: &str) -> &str {
    let (class, _) = class_and_method(name);
    // The class of a Java lambda ends in a dot and a number.
    let plain = class.split(['<', '$']).next().unwrap_or(class);
    &short(name)[plain.len() - unqualified(plain).len()..]
}

pub fn is_constructor(name: &str) -> bool {
    let (class, method) = class_and_method(name);
    ["<init>", "__init__", "__new__", "constructor"].contains(&method)
        || name.starts_with("new ")
        || (!class.is_empty() && (method == "new" || method == unqualified(class)))
}

/// Whether the text fits any of the patterns, which commas part. `*` is any text and `?` any
/// letter, and case does not matter.
pub fn matches(patterns: &str, text: &str) -> bool {
    let text: Vec<_> = text.to_lowercase().chars().collect();
    patterns.to_lowercase().split(',').any(|pattern| {
        let pattern: Vec<_> = pattern.trim().chars().collect();
        // Only the latest star ever needs to take more.
        let (mut next, mut at, mut star) = (0, 0, None);
        while at < text.len() {
            match (pattern.get(next), star) {
                (Some('*'), _) => (next, star) = (next + 1, Some((next + 1, at))),
                (Some(&c), _) if c == '?' || c == text[at] => (next, at) = (next + 1, at + 1),
                (_, Some((after, from))) => {
                    (next, at, star) = (after, from + 1, Some((after, from + 1)));
                }
                _ => return false,
            }
        }
        pattern[next..].iter().all(|&c| c == '*')
    })
}

/// Whether a frame belongs to a language's runtime or standard library, or to the system, as
/// far as its name tells.
pub fn is_system(frame: &str) -> bool {
    const PREFIXES: &str = "java. javax. jdk. sun. com.sun. kotlin. scala. std:: core:: alloc:: \
        runtime. syscall. sync. builtins. _ [ ( 0x pthread_ futex_ sys_ do_syscall entry_SYSCALL \
        asm_ ret_from_ node: v8::";
    const WHOLE: &str = "start_thread clone clone3 thread_start kthread schedule read write \
        poll nanosleep clock_nanosleep malloc free sleep usleep epoll_wait select recv send accept \
        fsync wait4 waitpid syscall";
    const MARKS: [&str; 5] = ["$$Lambda", "/lib/python", "<frozen ", "(node:", "/usr/lib/"];
    let bare = frame.trim_start_matches('<');
    PREFIXES.split(' ').any(|prefix| bare.starts_with(prefix))
        || is_of_cpython(frame)
        || WHOLE.split(' ').any(|whole| whole == frame)
        || MARKS.iter().any(|mark| frame.contains(mark))
}

/// Such as `Py_Main` and `PyThread_acquire_lock`.
fn is_of_cpython(frame: &str) -> bool {
    let rest = frame.strip_prefix("Py").unwrap_or_default();
    rest.starts_with(|c: char| c == '_' || c.is_uppercase())
        && rest.contains('_')
        && !rest.contains(['.', ':'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_taken_apart_in_each_language() {
        for (name, class, shown, constructs) in [
            ("Queue.put (/a/queue.py:122)", "Queue", "Queue.put", false),
            ("Queue.__init__ (q.py:1)", "Queue", "Queue.__init__", true),
            (
                "java.util.Map.<init>(int)",
                "java.util.Map",
                "Map.<init>",
                true,
            ),
            (
                "ui::List<a::B>::List()",
                "ui::List<a::B>",
                "List<a::B>::List",
                true,
            ),
            (
                "(anonymous namespace)::f(int)",
                "(anonymous namespace)",
                "(anonymous namespace)::f",
                false,
            ),
            ("main.(*Tree).Add", "main.(*Tree)", "(*Tree).Add", false),
            ("GET /index.html", "", "GET /index.html", false),
            (
                "a.B$$Lambda.7.run",
                "a.B$$Lambda.7",
                "B$$Lambda.7.run",
                false,
            ),
            ("new Order", "", "new Order", true),
            ("wait.constprop.0.cold", "", "wait", false),
            ("(idle)", "", "(idle)", false),
            ("é.", "", "é.", false),
            ("", "", "", false),
        ] {
            let found = (class_and_method(name).0, brief(name), is_constructor(name));
            assert_eq!(found, (class, shown, constructs), "{name}");
        }
    }

    #[test]
    fn a_lasting_name_has_no_position_or_address() {
        assert_eq!(lasting("put (/a/queue.py:122)"), "put");
        assert_eq!(lasting("B$$Lambda$82+0x7f97.9928.run"), "B$$Lambda.run");
        assert_eq!(lasting("load (cold)"), "load (cold)");
    }

    #[test]
    fn the_interpreter_is_the_systems() {
        assert!(is_system("PyThread_acquire_lock_timed") && !is_system("PyParser.parse_line"));
    }

    #[test]
    fn the_glue_of_a_java_lambda_is_the_systems_and_its_body_is_not() {
        assert!(is_system("Shop$$Lambda$94+0x7f6b.3731.run") && !is_system("Shop.lambda$main$2"));
    }

    #[test]
    fn wildcards_match_whole_names() {
        assert!(matches("main, Work*-?", "worker-1") && matches("*a*a", "banana"));
        assert!(!matches("work", "worker") && !matches("*-?", "worker-12"));
    }
}
