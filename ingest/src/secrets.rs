//! Environment variables inside a trace often hold secrets.

use serde_json::{Map, Value};

/// Removes the members, at any depth, whose names speak of the environment.
pub fn remove_environment(members: &mut Map<String, Value>) {
    fn visit(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(visit),
            Value::Object(members) => remove_environment(members),
            _ => {}
        }
    }
    members.retain(|key, _| {
        let key = key.to_lowercase();
        key.split(['.', '_', '-', ' '])
            .all(|word| !matches!(word, "env" | "envs" | "envvars") && !word.starts_with("environ"))
    });
    members.values_mut().for_each(visit);
}
