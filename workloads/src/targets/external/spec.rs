//! A target's TOML file, and the templates in it.

use anyhow::{Context, Result, bail, ensure};
use minijinja::{Environment, UndefinedBehavior, context};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

const PRESETS: [(&str, &str); 5] = [
    ("etcd", include_str!("../../../presets/etcd.toml")),
    ("etcd-serializable", include_str!("../../../presets/etcd-serializable.toml")),
    ("redis-sentinel", include_str!("../../../presets/redis-sentinel.toml")),
    ("zookeeper", include_str!("../../../presets/zookeeper.toml")),
    ("zookeeper-local-reads", include_str!("../../../presets/zookeeper-local-reads.toml")),
];
pub const RECONFIGURE: &str = "reconfigure";

/// A program and its arguments, each a template. No shell sees them.
pub type Line = Vec<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    nodes: Vec<String>,
    #[serde(default)]
    observers: Vec<String>,
    pub workloads: Vec<String>,
    /// Programs or files, each with the package that has it.
    #[serde(default)]
    requires: BTreeMap<String, String>,
    pub stretch: Option<f64>,
    /// Each node listens on its own address only, so a benchmark can run them all on loopback.
    #[serde(default)]
    pub loopback: bool,
    /// Prints the system's version, for benchmarks.
    pub version: Option<Line>,
    pub commands: Vec<Line>,
    #[serde(default)]
    pub files: BTreeMap<PathBuf, String>,
    pub ready: Line,
    #[serde(default, with = "humantime_serde")]
    pub start_timeout: Option<Duration>,
    pub leader: Option<Line>,
    pub reconfigure: Option<Line>,
    pub client: Client,
    #[serde(default)]
    pub faults: BTreeMap<String, OwnFault>,
    /// The folder of the TOML file.
    #[serde(skip)]
    here: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Client {
    pub command: Line,
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnFault {
    pub start: Line,
    pub heal: Line,
}

/// What templates know of a node.
#[derive(Clone, Serialize)]
pub struct Peer {
    pub name: String,
    number: usize,
    address: Ipv4Addr,
    pub folder: PathBuf,
    pub observer: bool,
}

fn preset(name: &str) -> Option<&'static str> {
    PRESETS.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}

fn preset_names() -> String {
    PRESETS.map(|(name, _)| name).join(", ")
}

/// With `base`, the file's top-level keys replace a preset's.
fn parse(text: &str) -> Result<Spec> {
    let mut table: toml::Table = text.parse()?;
    let Some(base) = table.remove("base") else { return Ok(toml::from_str(text)?) };
    let base = base.as_str().and_then(preset).with_context(|| format!("base must be one of {}", preset_names()))?;
    let mut merged: toml::Table = base.parse()?;
    if let Some(deeper) = merged.remove("base") {
        table.insert("base".into(), deeper);
    }
    merged.extend(table);
    parse(&merged.to_string())
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
}

fn is_installed(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    if program.contains('/') {
        Path::new(program).exists()
    } else {
        std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
    }
}

impl Spec {
    pub fn load(target: &str) -> Result<Spec> {
        let text = match preset(target) {
            Some(text) => text.into(),
            None if Path::new(target).exists() => {
                std::fs::read_to_string(target).with_context(|| format!("cannot read {target}"))?
            }
            None => bail!("there is no target {target:?}: it is not a file, shardkv, or one of {}", preset_names()),
        };
        let load = || {
            let spec =
                Spec { here: std::path::absolute(target)?.parent().unwrap_or(Path::new("/")).into(), ..parse(&text)? };
            spec.validate().map(|()| spec)
        };
        load().with_context(|| format!("cannot use the target {target}"))
    }

    fn validate(&self) -> Result<()> {
        let (peers, mut names) = (self.peers(Path::new("/data"), false), BTreeSet::new());
        ensure!(!self.nodes.is_empty() && peers.len() <= 64, "there must be from 1 to 64 nodes");
        for Peer { name, .. } in &peers {
            ensure!(is_plain_name(name), "the node name {name:?} may hold only letters, digits, - and _");
            ensure!(names.insert(name), "the node {name} is named twice");
        }
        let known = |workload: &String| ["append", "register"].contains(&&**workload);
        ensure!(
            !self.workloads.is_empty() && self.workloads.iter().all(known),
            "workloads must list append, register or both"
        );
        ensure!(self.stretch.is_none_or(|factor| (0.1..=100.0).contains(&factor)), "stretch must be from 0.1 to 100");
        ensure!(!self.commands.is_empty(), "commands is empty");
        for time in [self.start_timeout, self.client.timeout].into_iter().flatten() {
            ensure!(!time.is_zero() && time.as_secs() <= 3600, "a timeout must be above 0 and at most an hour");
        }
        let mut lines = vec![("ready".to_owned(), &self.ready), ("client.command".into(), &self.client.command)];
        lines.extend(self.commands.iter().map(|line| ("commands".into(), line)));
        lines.extend(
            [("leader", &self.leader), ("version", &self.version), (RECONFIGURE, &self.reconfigure)]
                .into_iter()
                .filter_map(|(key, line)| Some((key.into(), line.as_ref()?))),
        );
        for (name, fault) in &self.faults {
            let taken = nemesis::fault_names()
                .chain(nemesis::RECONFIGURATION)
                .chain(["all", "none", RECONFIGURE])
                .any(|known| known == name);
            ensure!(is_plain_name(name) && !taken, "faults.{name} needs another name");
            lines
                .extend([(format!("faults.{name}.start"), &fault.start), (format!("faults.{name}.heal"), &fault.heal)]);
        }
        for (needed, package) in &self.requires {
            ensure!(is_installed(needed), "{needed} is missing: install the package {package}");
        }
        for node in &peers {
            for (key, line) in &lines {
                let words = self.words(line, node, &peers, Some(0)).with_context(|| format!("in {key}"))?;
                let program = words.first().with_context(|| format!("{key} is empty"))?;
                // A program in the node's own folder is not there yet.
                ensure!(
                    is_installed(program) || program.starts_with("/data/"),
                    "{key} runs {program}, which is not installed; a file beside this one is {{{{ here }}}}/NAME"
                );
            }
            for (path, template) in &self.files {
                ensure!(
                    path.components().all(|part| matches!(part, Component::Normal(_))),
                    "the file {} is outside the node's folder",
                    path.display()
                );
                self.render(template, node, &peers, None).with_context(|| format!("in the file {}", path.display()))?;
            }
        }
        Ok(())
    }

    /// The network gives its first hosts these addresses.
    pub fn peers(&self, data: &Path, on_loopback: bool) -> Vec<Peer> {
        let peer = |(number, name): (usize, &String)| Peer {
            name: name.clone(),
            number,
            address: Ipv4Addr::new(if on_loopback { 127 } else { 10 }, 77, 0, number as u8),
            folder: data.join(name),
            observer: number > self.nodes.len(),
        };
        (1..).zip(self.nodes.iter().chain(&self.observers)).map(peer).collect()
    }

    pub fn render(&self, template: &str, node: &Peer, peers: &[Peer], pid: Option<u32>) -> Result<String> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_keep_trailing_newline(true);
        let (shardquake, own) = (std::env::current_exe()?, minijinja::Value::from_serialize(node));
        let variables = context! { peers, pid, shardquake, here => self.here, ..own };
        let hint = "the variables are name, number, address, folder, observer, peers, pid, here and shardquake";
        environment.render_str(template, variables).map_err(|error| {
            anyhow::anyhow!(
                "{error} in {:?}; {hint}",
                template.lines().nth(error.line().unwrap_or(1) - 1).unwrap_or(template)
            )
        })
    }

    pub fn words(&self, line: &Line, node: &Peer, peers: &[Peer], pid: Option<u32>) -> Result<Vec<String>> {
        line.iter().map(|word| self.render(word, node, peers, pid)).collect()
    }
}
