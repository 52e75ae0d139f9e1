//! The unwind tables of an ELF file. They are copied, since the file may change while it runs.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use framehop::{ExplicitModuleSectionInfo, Module};
use object::{Object, ObjectSection, ObjectSegment, ReadCache};

pub type Section = Arc<[u8]>;

pub struct Tables {
    sections: ExplicitModuleSectionInfo<Section>,
    /// Each segment's address, and its place in the file.
    segments: Vec<(u64, Range<u64>)>,
}

impl Tables {
    pub fn of_file(path: &Path) -> Option<Self> {
        let cache = ReadCache::new(path.is_file().then(|| File::open(path).ok())??);
        let binary = object::File::parse(&cache).ok()?;
        let range =
            |name| (binary.section_by_name(name)).map(|it| it.address()..it.address() + it.size());
        let data = |name| Some(Section::from(binary.section_by_name(name)?.data().ok()?));
        let segments = binary.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (segment.address(), offset..offset + size)
        });
        Some(Self {
            sections: ExplicitModuleSectionInfo {
                text_svma: range(".text"),
                got_svma: range(".got"),
                eh_frame_svma: range(".eh_frame"),
                eh_frame: data(".eh_frame"),
                eh_frame_hdr_svma: range(".eh_frame_hdr"),
                eh_frame_hdr: data(".eh_frame_hdr"),
                ..Default::default()
            },
            segments: segments.collect(),
        })
    }

    /// For a mapping of its code from `offset` in the file.
    pub fn module(&self, mapping: Range<u64>, offset: u64) -> Option<Module<Section>> {
        // Segments share pages of the file, so the offset alone may fall in the one before.
        let text = self.sections.text_svma.as_ref()?.start;
        let holds_text = |it: &&(u64, Range<u64>)| text.wrapping_sub(it.0) < it.1.end - it.1.start;
        let (address, place) = self.segments.iter().find(holds_text)?;
        let stated_start = address.wrapping_sub(place.start).wrapping_add(offset);
        let base = mapping.start.wrapping_sub(stated_start);
        Some(Module::new(
            String::new(),
            mapping,
            base,
            self.sections.clone(),
        ))
    }
}
