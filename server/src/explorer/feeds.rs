//! What the page lists: feeds and their parts, views, the words of SQL, and the kinds of figure.

use std::sync::Arc;

use axum::Json;
use axum::extract::Query;
use serde::Deserialize;
use serde_json::{Value, json};
use tine_engine::Access;
use tine_engine::explore::{FeedOutline, Predefined};
use tine_figures::Kind;

use super::{Result, Shared};

#[derive(Deserialize)]
pub(super) struct Known {
    version: Option<u64>,
}

pub(super) async fn list(explorer: Shared, known: Query<Known>) -> Result<Json<Value>> {
    let (version, feeds) = explorer.engine.feed_summaries(known.version).await?;
    Ok(Json(json!({ "version": version, "feeds": feeds })))
}

#[derive(Deserialize)]
pub(super) struct Named {
    feed: String,
}

pub(super) async fn outline(explorer: Shared, named: Query<Named>) -> Result<Json<FeedOutline>> {
    Ok(Json(explorer.engine.feed_outline(&named.feed).await?))
}

pub(super) async fn predefined(
    explorer: Shared,
    named: Query<Named>,
) -> Result<Json<Vec<Predefined>>> {
    let engine = Arc::clone(&explorer.engine);
    let found = explorer.in_session(Access::ReadOnly, |_| async move {
        engine.predefined_figures(&named.feed).await
    });
    Ok(Json(found.await?))
}

pub(super) async fn catalog(explorer: Shared) -> Result<Json<Value>> {
    let listed = explorer.in_session(Access::ReadOnly, |mut session| async move {
        let relations = session.relations().await?.into_iter().map(|relation| {
            let columns: Vec<_> = relation.columns.fields().iter().map(|it| it.name()).collect();
            json!({ "name": relation.name, "columns": columns, "builtIn": relation.description.is_some() })
        });
        let relations: Vec<_> = relations.collect();
        let kinds: Vec<_> = Kind::known().iter().map(Kind::to_string).collect();
        let words = session.vocabulary().await?;
        Ok(json!({ "relations": relations, "words": words, "kinds": kinds }))
    });
    Ok(Json(listed.await?))
}
