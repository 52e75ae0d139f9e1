//! A tracepoint's fields, and how to find them in what the kernel or libtraceevent prints.

use crate::args::Args;
use crate::json::is_number;
use crate::text::{first_word, integer, last_word, rsplit};

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Integer(i64),
    /// Beyond 63 bits, as the kernel's addresses are.
    Address(u64),
    /// It may spell a number.
    Text(&'a [u8]),
}

impl Value<'_> {
    #[inline]
    pub fn unsigned(bits: u64) -> Self {
        bits.try_into().map_or(Self::Address(bits), Self::Integer)
    }
}

#[derive(Default)]
pub struct Fields<'a>(Vec<(&'a [u8], Value<'a>)>);

impl<'a> Fields<'a> {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn add(&mut self, key: &'a (impl AsRef<[u8]> + ?Sized), value: Value<'a>) {
        self.0.push((key.as_ref(), value));
    }

    /// The last of that name, since a thread's name can look like a field.
    #[inline]
    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        Some(self.0.iter().rfind(|(name, _)| *name == key.as_bytes())?.1)
    }

    #[inline]
    pub fn integer(&self, key: &str) -> Option<i64> {
        match self.get(key)? {
            Value::Integer(value) => Some(value),
            Value::Address(_) => None,
            Value::Text(text) => integer(text),
        }
    }

    /// Empty if there is none.
    #[inline]
    pub fn text(&self, key: &str) -> &'a [u8] {
        match self.get(key) {
            Some(Value::Text(text)) => text,
            _ => &[],
        }
    }

    pub fn write<'b>(&self, args: &'b mut Args) -> &'b [u8] {
        args.clear();
        for &(key, value) in &self.0 {
            args.key(key);
            match value {
                Value::Integer(value) => args.integer(value),
                Value::Address(bits) => args.text(format!("{bits:#x}")),
                // The kernel prints no exponents, so `12e4` is hexadecimal.
                Value::Text(text)
                    if is_number(text) && !text.iter().any(u8::is_ascii_alphabetic) =>
                {
                    args.raw(text)
                }
                // The kernel pads the numbers of CPUs.
                Value::Text(text) => match integer(text).filter(|_| text.len() <= 3) {
                    Some(value) => args.integer(value),
                    None => args.text(text),
                },
            }
        }
        args.finish()
    }

    /// Replaces the fields with those in the printed form of tracepoint `name`.
    pub fn parse(&mut self, name: &[u8], text: &'a [u8]) {
        self.clear();
        let is_short = match name {
            b"sched_switch" if !text.starts_with(b"prev_comm=") => self.short_switch(text),
            b"sched_wakeup" | b"sched_wakeup_new" | b"sched_waking"
                if !text.starts_with(b"comm=") =>
            {
                self.short_wakeup(text)
            }
            _ => None,
        };
        if is_short.is_none() {
            self.clear();
            self.pairs(text);
        }
    }

    /// `KEY=VALUE` pairs, whose values may hold spaces. What precedes them is the field `text`.
    #[inline]
    fn pairs(&mut self, text: &'a [u8]) {
        let (mut key, mut start): (&[u8], _) = (b"text", 0);
        for equals in memchr::memchr_iter(b'=', text) {
            let is_in_key = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
            let key_start = equals
                - text[start..equals]
                    .iter()
                    .rev()
                    .take_while(is_in_key)
                    .count();
            if key_start < equals
                && matches!(text[start..key_start], [.., b' ' | b',' | b'[' | b'('] | [])
                && (key_start > start || start == 0)
            {
                self.pair(key, &text[start..key_start], start > 0);
                (key, start) = (&text[key_start..equals], equals + 1);
            }
        }
        self.pair(key, &text[start..], start > 0);
    }

    #[inline]
    fn pair(&mut self, key: &'a [u8], mut value: &'a [u8], is_keyed: bool) {
        while let [rest @ .., b' ' | b',' | b'[' | b'('] | [rest @ .., b' ', b'=', b'=', b'>'] =
            value
        {
            value = rest;
        }
        if let [rest @ .., b']'] = value
            && !rest.contains(&b'[')
        {
            value = rest;
        }
        // A unit, as in `runtime=5 [ns]`.
        value = value.strip_suffix(b" [ns]").unwrap_or(value);
        if is_keyed || !value.is_empty() {
            self.add(key, Value::Text(value));
        }
    }

    /// `NAME:TID [PRIORITY]`
    fn short_thread(&mut self, text: &'a [u8], keys: [&'static str; 3]) -> Option<()> {
        let (thread, priority) = last_word(text);
        let (name, tid) = rsplit(thread, b':')?;
        self.add(keys[0], Value::Text(name));
        self.add(keys[1], Value::Integer(integer(tid)?));
        self.add(
            keys[2],
            Value::Integer(integer(priority.strip_prefix(b"[")?.strip_suffix(b"]")?)?),
        );
        Some(())
    }

    /// `THREAD STATE ==> THREAD`
    fn short_switch(&mut self, text: &'a [u8]) -> Option<()> {
        let arrow = memchr::memmem::find(text, b" ==> ")?;
        let (previous, state) = last_word(&text[..arrow]);
        self.short_thread(previous, ["prev_comm", "prev_pid", "prev_prio"])?;
        self.add("prev_state", Value::Text(state));
        self.short_thread(&text[arrow + 5..], ["next_comm", "next_pid", "next_prio"])
    }

    /// `THREAD [success=1] CPU:NUMBER`
    fn short_wakeup(&mut self, text: &'a [u8]) -> Option<()> {
        let (thread, rest) = text.split_at(memchr::memrchr(b']', text)? + 1);
        self.short_thread(thread, ["comm", "pid", "prio"])?;
        if let Some(success) = first_word(rest).0.strip_prefix(b"success=") {
            self.add("success", Value::Text(success));
        }
        if let Some(cpu) = last_word(rest).1.strip_prefix(b"CPU:") {
            self.add("target_cpu", Value::Text(cpu));
        }
        Some(())
    }
}
