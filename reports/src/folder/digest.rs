//! `story.json`: a failure in brief, by which a batch tells its failures apart.

use serde::{Deserialize, Serialize};

/// The name of the story in Markdown.
pub const STORY: &str = "story.md";

/// The first story of an invalid run. Its secrets are hidden.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Digest {
    pub kind: String,
    /// What is most telling about the anomaly's surroundings, in words that are the same for every run.
    pub circumstance: Option<String>,
    /// The names of the faults that were near it.
    pub faults: Vec<String>,
    pub highlights: Vec<String>,
    /// One line of each template that was logged near it, the most notable first.
    pub lines: Vec<Sample>,
    /// The sites and the rare paths that were reached near it.
    pub reached: Vec<String>,
}

/// A line of a log that stands for all with its template.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    /// A hash, since a template may hold a secret.
    pub template: u64,
    pub node: String,
    pub text: String,
}

impl Digest {
    pub const FILE: &'static str = "story.json";
}
