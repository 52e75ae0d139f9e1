//! From SQL calls to logical nodes.

mod arguments;
mod budget;
mod calls;
mod compare;
mod expand;
mod names;
mod prepare;
mod stream;
mod tables;
pub mod tree;
mod windows;

pub use budget::{Budget, RELATION_NODES, TooLarge};
pub use names::name_functions;
pub use prepare::{named_feeds, prepare_call, prepare_statement};
pub use stream::reads;
pub use tables::TableFilters;
pub use windows::{WindowFilters, window_functions};

/// Advice for a word that is none of `known`: the nearest if it looks like a slip, else the list.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let distance = |candidate: &str| strsim::damerau_levenshtein(word, candidate);
    let choices = format!("the choices are {}", known.join(", "));
    match known.iter().min_by_key(|candidate| distance(candidate)) {
        Some(near) if distance(near) <= near.len().div_ceil(3) => {
            format!("did you mean {near}? Otherwise, {choices}")
        }
        _ => choices,
    }
}
