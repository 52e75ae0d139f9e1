//! A call's class and object: from columns of those names, else from those keys of `args`.
//!
//! Few calls show, so `args` is parsed only for the rows that are asked for.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Fields, Unnumbered, is_text};
use crate::Error;

pub(crate) struct Objects {
    class: Option<Unnumbered>,
    object: Option<Unnumbered>,
    args: Option<Unnumbered>,
}

#[derive(Default, Deserialize)]
struct Args<'a> {
    #[serde(borrow)]
    class: Option<&'a RawValue>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
}

impl Objects {
    pub const COLUMNS: [&'static str; 3] = ["class", "object", "args"];

    pub fn of(fields: &Fields) -> Result<Self, Error> {
        let args = fields.column("args").filter(|it| is_text(it.data_type()));
        Ok(Self {
            class: fields.unnumbered("class")?,
            object: fields.unnumbered("object")?,
            args: args.map_or(Ok(None), |_| fields.unnumbered("args"))?,
        })
    }

    /// The class and the object, as `->>` gives them.
    pub fn get(&self, row: usize) -> [Option<Cow<'_, str>>; 2] {
        let args = self.args.as_ref().and_then(|args| args.get(row));
        let args = args.filter(|args| args.trim_start().starts_with('{'));
        let args: Option<Args> = args.and_then(|args| serde_json::from_str(args).ok());
        let Args { class, object } = args.unwrap_or_default();
        [(&self.class, class), (&self.object, object)].map(|(column, json)| match column {
            Some(column) => column.get(row).map(Cow::from),
            None => json.map(|json| {
                serde_json::from_str::<String>(json.get()).map_or(json.get().into(), Cow::from)
            }),
        })
    }
}
