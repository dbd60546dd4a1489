//! `batch.json`: what a `matrix` or `bugs` set out to run, and how far it got. `merge` reads it.

use super::part::Part;
use super::scores::Bug;
use anyhow::{Context, Result, ensure};
use reports::Batch;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;

pub const FILE: &str = "batch.json";
const FORMAT: u32 = 1;

/// What all the parts of a batch have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct BatchSpec {
    pub version: String,
    /// The options that the runs derive from.
    pub test: BTreeMap<String, Value>,
    /// The target file's contents, with those of its bases.
    pub target_file: Option<String>,
    /// The first seed. Without one, each part draws its own.
    pub seed: Option<u64>,
    /// Every run's name in JUnit XML. They go round through the first `breadth`, with a new seed each time.
    pub cases: Vec<String>,
    pub breadth: usize,
    /// The planted bugs to look for. A matrix has none.
    pub bugs: Vec<Bug>,
    pub must_reach_all: bool,
}

impl BatchSpec {
    /// The first way in which the two differ, in words.
    pub fn difference(&self, other: &BatchSpec) -> Option<String> {
        let seed = |spec: &BatchSpec| spec.seed.map_or("none".into(), |seed| seed.to_string());
        let setting = self.test.iter().find(|&(name, value)| other.test.get(name) != Some(value));
        Some(if self.version != other.version {
            format!("Shardquake's version is {} in one and {} in the other", self.version, other.version)
        } else if self.bugs.is_empty() != other.bugs.is_empty() {
            "one is of `matrix` and the other of `bugs`".into()
        } else if self.seed != other.seed {
            format!("--seed is {} in one and {} in the other", seed(self), seed(other))
        } else if self.cases != other.cases {
            "they have different workloads, faults, bugs or numbers of seeds".into()
        } else if let Some((name, value)) = setting {
            format!("{name} is {value} in one and {} in the other", other.test.get(name).unwrap_or(&Value::Null))
        } else if self.target_file != other.target_file {
            "their target files have different contents".into()
        } else if self.must_reach_all != other.must_reach_all {
            "only one has --reach-all".into()
        } else {
            return None;
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    #[serde(rename = "list")]
    pub spec: BatchSpec,
    pub part: Part,
    /// False while the part runs, and if it was killed or interrupted.
    pub is_finished: bool,
    pub batch: Batch,
}

impl Manifest {
    pub fn new(spec: BatchSpec, part: Part, is_finished: bool, batch: Batch) -> Manifest {
        Manifest { format: FORMAT, spec, part, is_finished, batch }
    }

    /// Replaces the file in one step, so that a process that is killed meanwhile leaves the last one whole.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(FILE);
        let draft = path.with_added_extension("draft");
        let written = std::fs::write(&draft, serde_json::to_vec(self)?).and_then(|()| std::fs::rename(draft, &path));
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn read(folder: &Path) -> Result<Manifest> {
        let path = folder.join(FILE);
        let manifest: Manifest = reports::read_json(&path)?;
        manifest.check().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(manifest)
    }

    fn check(&self) -> Result<()> {
        ensure!(self.format == FORMAT, "it has format {}, and this version reads {FORMAT}", self.format);
        ensure!(self.spec.breadth > 0, "it lists no runs");
        for run in &self.batch.runs {
            // A folder may come from anywhere, and these names become paths.
            let is_plain = !run.name.is_empty() && run.name.chars().all(super::job::is_fit_for_a_name);
            ensure!(is_plain && (0.0..1e9).contains(&run.seconds), "the run {:?} is not one of ours", run.name);
        }
        Ok(())
    }
}
