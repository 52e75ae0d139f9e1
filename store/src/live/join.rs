//! Makes one manifest of several segments': for a reader, or to shorten a feed's list of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use tine_schema::{FeedDescription, Feedlet, Table};

use super::{Live, Segment, covering};
use crate::{Block, FeedEntry, Manifest, Result, Store, StoredTable, document};

/// The legend lists the feed's names under this table.
const NAMES: Table = Table::Intervals;

/// What is open at the end of a segment is in the next one too, so only the last one's counts.
fn join(segments: &[Arc<Manifest>], names: &[String]) -> Manifest {
    let mut joint = Manifest::default();
    let mut tables = BTreeMap::<Table, StoredTable>::new();
    for (index, segment) in segments.iter().enumerate() {
        let is_last = index + 1 == segments.len();
        for (&table, stored) in &segment.tables {
            let all = tables.entry(table).or_default();
            let blocks = stored.blocks.iter().filter(|it| is_last || !it.is_open);
            all.blocks.extend(blocks.map(|block| Block {
                file: all.files.len() + block.file,
                ..block.clone()
            }));
            all.files.extend_from_slice(&stored.files);
        }
        for anomaly in &segment.description.anomalies {
            anomaly.clone().add_to(&mut joint.description.anomalies);
        }
        joint.journal.extend_from_slice(&segment.journal);
    }
    joint.description.span = covering(segments.iter().filter_map(|it| it.description.span));
    for (table, mut stored) in tables {
        if table.stored_schema().index_of("name").is_ok() {
            stored.names = names.to_vec();
        }
        joint.tables.insert(table, Arc::new(stored));
    }
    joint
}

impl Store {
    pub async fn segment_manifests(&self, segments: &[Segment]) -> Result<Vec<Arc<Manifest>>> {
        try_join_all(segments.iter().map(|it| self.manifest_at(&it.manifest))).await
    }

    /// Its blocks are in no order, and may overlap.
    pub(crate) async fn live_manifest(
        &self,
        feed: &FeedEntry,
        live: &Live,
    ) -> Result<Arc<Manifest>> {
        // Only the latest is kept, since there is a new one several times a second.
        if let Some((known, _)) = self.caches.manifests.get(&live.id)
            && known.description.content_hash == feed.manifest
        {
            return Ok(known);
        }
        let (mut legend, mut feedlets) = (Arc::<Manifest>::default(), Vec::new());
        for path in &live.legends {
            legend = self.manifest_at(path).await?;
            for (&number, feedlet) in legend
                .feedlet_numbers
                .iter()
                .zip(&legend.description.feedlets)
            {
                feedlets.resize(feedlets.len().max(number + 1), Feedlet::default());
                feedlets[number].clone_from(feedlet);
            }
        }
        let names = legend.tables.get(&NAMES).map_or(&[][..], |it| &it.names);
        let mut joint = join(&self.segment_manifests(&live.segments).await?, names);
        joint.description = FeedDescription {
            content_hash: feed.manifest.clone(),
            span: joint.description.span,
            anomalies: joint.description.anomalies,
            feedlets,
            ..legend.description.clone()
        };
        let joint = Arc::new(joint);
        let cached = (Arc::clone(&joint), joint.weight());
        self.caches.manifests.insert(live.id.clone(), cached);
        Ok(joint)
    }

    /// A segment with the files of these, and the notes of the first. The commit that brings it
    /// must name them as [`Live::inherited`].
    pub async fn join_segments(&self, segments: &[Segment]) -> Result<Segment> {
        let manifests = self.segment_manifests(segments).await?;
        let mut joint = join(&manifests, &[]);
        for (segment, manifest) in segments.iter().zip(&manifests) {
            joint.absorbed.extend_from_slice(&manifest.absorbed);
            joint.absorbed.push(segment.manifest.clone());
        }
        joint.notes = (manifests.first().map(|it| it.notes.clone())).unwrap_or_default();
        Ok(Segment::of(self.write_manifest(&joint).await?, &joint))
    }

    /// `names` are what the keys of every segment's names stand for. Returns its path.
    pub async fn write_legend(
        &self,
        mut description: FeedDescription,
        feedlets: Vec<(usize, Feedlet)>,
        names: Vec<String>,
        notes: serde_json::Value,
    ) -> Result<String> {
        let names = StoredTable {
            names,
            ..StoredTable::default()
        };
        let feedlet_numbers;
        (feedlet_numbers, description.feedlets) = feedlets.into_iter().unzip();
        let legend = Manifest {
            description,
            feedlet_numbers,
            tables: [(NAMES, Arc::new(names))].into(),
            notes,
            ..Manifest::default()
        };
        self.write_manifest(&legend).await
    }

    async fn write_manifest(&self, manifest: &Manifest) -> Result<String> {
        let path = format!("manifests/{}.json", self.new_id());
        self.objects.create(&path, document::seal(manifest)).await?;
        Ok(path)
    }
}
