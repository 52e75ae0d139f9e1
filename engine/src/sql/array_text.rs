//! PostgreSQL's text form of an array.

/// The items of `{a,"b c",NULL}`.
pub fn array_items(text: &str) -> Option<Vec<Option<String>>> {
    let mut rest = text.strip_prefix('{')?.strip_suffix('}')?.trim();
    let mut items = Vec::new();
    while !rest.is_empty() {
        if !items.is_empty() {
            rest = rest.strip_prefix(',')?.trim_start();
        }
        if let Some(quoted) = rest.strip_prefix('"') {
            let (mut characters, mut item) = (quoted.chars(), String::new());
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' => item.push(characters.next()?),
                    other => item.push(other),
                }
            }
            items.push(Some(item));
            rest = characters.as_str().trim_start();
        } else {
            let (item, after) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
            let item = Some(item.trim_end())
                .filter(|item| !item.is_empty() && !item.contains(['{', '}', '"']))?;
            items.push((!item.eq_ignore_ascii_case("null")).then(|| item.to_owned()));
            rest = after;
        }
    }
    Some(items)
}
