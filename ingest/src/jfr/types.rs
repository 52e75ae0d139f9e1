//! A chunk's metadata: a tree of elements that declares every type and its fields.

use foldhash::HashMap;
use tine_schema::{Attribute, EventType};

use super::bytes::{Bytes, Text};
use crate::text::lossy;

/// The JDK nests them five deep.
const ELEMENT_DEPTH: u32 = 16;
/// The JDK's longest description is a few hundred bytes. Elements share strings, so a longer
/// one could be copied many times over.
const STRING_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    Byte,
    Char,
    Short,
    Int,
    Long,
    Float,
    Double,
    Text,
    /// A class, package or the like, for which its field `name` stands.
    Named,
    Thread,
    Method,
    Struct,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Plain,
    Unsigned,
    TickSpan,
    TickMoment,
    /// A span or a moment since 1970, in units of this many nanoseconds.
    Time(i64),
}

pub struct Field {
    pub name: String,
    /// An index into [`Types::all`].
    pub of: usize,
    pub is_pooled: bool,
    pub is_array: bool,
    pub unit: Unit,
    description: String,
}

pub struct Type {
    pub name: String,
    pub kind: Kind,
    pub fields: Vec<Field>,
    pub is_event: bool,
    pub category: String,
    description: String,
}

impl Type {
    pub fn field(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }
}

pub struct Types {
    pub all: Vec<Type>,
    pub by_id: HashMap<u64, usize>,
    pub string: Option<usize>,
}

struct Element<'a> {
    name: &'a str,
    attributes: Vec<(&'a str, &'a str)>,
    children: Vec<Self>,
}

impl<'a> Element<'a> {
    fn read(bytes: &mut Bytes, strings: &'a [String], depth: u32) -> Option<Self> {
        let string = |bytes: &mut Bytes| Some(strings.get(bytes.number()? as usize)?.as_str());
        let depth = depth.checked_sub(1)?;
        Some(Self {
            name: string(bytes)?,
            attributes: (0..bytes.count()?)
                .map(|_| string(bytes).zip(string(bytes)))
                .collect::<Option<_>>()?,
            children: (0..bytes.count()?)
                .map(|_| Self::read(bytes, strings, depth))
                .collect::<Option<_>>()?,
        })
    }

    fn get(&self, name: &str) -> &'a str {
        self.attributes
            .iter()
            .find(|(key, _)| *key == name)
            .map_or("", |(_, value)| value)
    }

    fn named(&self, name: &'static str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.name == name)
    }
}

impl Types {
    /// `bytes` are the content of the metadata event.
    pub fn read(mut bytes: Bytes) -> Option<Self> {
        // Its time, duration and id.
        (0..3).try_for_each(|_| bytes.number().map(drop))?;
        let strings = (0..bytes.count()?).map(|_| match bytes.text()? {
            Text::Inline(text) => Some(lossy(&text[..text.len().min(STRING_BYTES)]).into()),
            _ => Some(String::new()),
        });
        let strings = strings.collect::<Option<Vec<_>>>()?;
        let root = Element::read(&mut bytes, &strings, ELEMENT_DEPTH)?;
        let classes: Vec<_> = root
            .named("metadata")
            .flat_map(|metadata| metadata.named("class"))
            .collect();
        let ids = classes
            .iter()
            .enumerate()
            .map(|(index, class)| Some((class.get("id").parse().ok()?, index)));
        let by_id: HashMap<u64, usize> = ids.collect::<Option<_>>()?;
        let class_of = |element: &Element| by_id.get(&element.get("class").parse().ok()?).copied();
        let annotation = |element: &Element, name: &str, key: &str| {
            let is_it = |annotation: &&Element| {
                class_of(annotation).is_some_and(|class| classes[class].get("name") == name)
            };
            element
                .named("annotation")
                .find(is_it)
                .map(|annotation| annotation.get(key).to_owned())
        };
        let describe = |element: &Element| {
            let text = |name| annotation(element, name, "value");
            text("jdk.jfr.Description")
                .or_else(|| text("jdk.jfr.Label"))
                .unwrap_or_default()
        };
        let field = |field: &Element| {
            let text = |name| annotation(field, name, "value");
            let unit = match (
                text("jdk.jfr.Timespan").as_deref(),
                text("jdk.jfr.Timestamp").as_deref(),
            ) {
                (Some("TICKS"), _) => Unit::TickSpan,
                (_, Some("TICKS")) => Unit::TickMoment,
                (Some("SECONDS"), _) => Unit::Time(1_000_000_000),
                (Some("MILLISECONDS"), _) | (_, Some(_)) => Unit::Time(1_000_000),
                (Some("MICROSECONDS"), _) => Unit::Time(1_000),
                (Some(_), _) => Unit::Time(1),
                _ if text("jdk.jfr.Unsigned").is_some() => Unit::Unsigned,
                _ => Unit::Plain,
            };
            Some(Field {
                name: field.get("name").into(),
                of: class_of(field)?,
                is_pooled: field.get("constantPool") == "true",
                is_array: field.get("dimension") == "1",
                unit,
                description: describe(field),
            })
        };
        let declare = |class: &&Element| {
            let fields: Vec<_> = class.named("field").map(field).collect::<Option<_>>()?;
            Some(Type {
                name: class.get("name").into(),
                kind: kind(class.get("name")),
                fields,
                is_event: class.get("superType") == "jdk.jfr.Event",
                category: annotation(class, "jdk.jfr.Category", "value-1")
                    .filter(|name| !name.is_empty())
                    .or_else(|| annotation(class, "jdk.jfr.Category", "value-0"))
                    .unwrap_or_default(),
                description: describe(class),
            })
        };
        let all: Vec<_> = classes.iter().map(declare).collect::<Option<_>>()?;
        let string = all.iter().position(|class| class.kind == Kind::Text);
        Some(Self { all, by_id, string })
    }

    /// `fields` are those that become `args`.
    pub fn describe<'a>(&self, event: &Type, fields: impl Iterator<Item = &'a Field>) -> EventType {
        let attribute = |field: &Field| Attribute {
            name: field.name.clone(),
            sql_type: match self.all[field.of].kind {
                _ if field.is_array => "text",
                Kind::Byte | Kind::Short | Kind::Int | Kind::Long => "bigint",
                Kind::Float | Kind::Double => "double precision",
                _ => "text",
            }
            .into(),
            description: field.description.clone(),
        };
        EventType {
            name: event.name.clone(),
            description: event.description.clone(),
            attributes: fields.map(attribute).collect(),
        }
    }
}

fn kind(name: &str) -> Kind {
    match name {
        "boolean" => Kind::Boolean,
        "byte" => Kind::Byte,
        "char" => Kind::Char,
        "short" => Kind::Short,
        "int" => Kind::Int,
        "long" => Kind::Long,
        "float" => Kind::Float,
        "double" => Kind::Double,
        "java.lang.String" => Kind::Text,
        "java.lang.Thread" => Kind::Thread,
        "jdk.types.Method" => Kind::Method,
        "java.lang.Class"
        | "jdk.types.Package"
        | "jdk.types.Module"
        | "jdk.types.ClassLoader"
        | "jdk.types.ThreadGroup" => Kind::Named,
        _ => Kind::Struct,
    }
}
