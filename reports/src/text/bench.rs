//! What a benchmark leaves in its folder.

use crate::Bench;
use crate::analysis::latency::write_hlog;
use anyhow::{Context, Result};
use std::path::Path;

impl Bench {
    /// Writes `results.json`, `latency.hlog` and `report.html`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let mut tagged = Vec::new();
        for measured in &self.measurements {
            // A tag may hold no comma or white space.
            let tag = format!("{}/{}", measured.series(), measured.concurrency).replace([',', ' ', '\r', '\n'], "_");
            tagged.extend(measured.intervals.iter().map(|interval| (interval, tag.clone())));
        }
        tagged.sort_by_key(|(interval, _)| interval.start);
        let hlog = write_hlog(self.started, |log| {
            tagged
                .iter()
                .for_each(|(second, tag)| log(second.start..second.start + second.length, tag, &second.latency));
            Ok(())
        })?;
        let files = [
            ("results.json", serde_json::to_vec_pretty(&self.json())?),
            ("latency.hlog", hlog),
            ("report.html", crate::html::bench_page(self).into()),
        ];
        files.into_iter().map(|(name, bytes)| (folder.join(name), bytes)).try_for_each(|(path, bytes)| {
            std::fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))
        })
    }
}
