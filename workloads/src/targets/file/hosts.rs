//! Gets a real host ready for its node, and finds out what it lacks before any node starts.

use super::spec::{Peer, Question, Role, Spec};
use super::templates::Templates;
use crate::Site;
use crate::api::Hosts;
use anyhow::{Result, ensure};
use nemesis::{Ability, Machine, NetworkFaults, Remote, files_in};
use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

const MOST_UPLOADED: u64 = 512 << 20;

fn is_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}

/// The paths below the folder `here` that these texts name, relative to it. Not all of them need exist.
pub fn named_beside(here: &Path, texts: &[String]) -> impl Iterator<Item = PathBuf> + use<> {
    let here = format!("{}/", here.display());
    let rests = texts.iter().flat_map(|text| text.split(&here).skip(1));
    // A name may be the whole rest of an argument, spaces and all, or end where a script or a setting goes on.
    let names = rests.flat_map(|rest| {
        [rest, rest.split(|letter: char| letter.is_whitespace() || "\"':,;)".contains(letter)).next().unwrap_or(rest)]
    });
    Vec::from_iter(names.filter(|name| !name.is_empty()).map(PathBuf::from).filter(|path| is_inside(path))).into_iter()
}

/// What can be checked without a connection.
pub fn check(spec: &Spec, hosts: &Hosts) -> Result<()> {
    let count = hosts.names.len();
    let nodes = spec.node_names().len();
    ensure!(
        count == 0 || count == nodes,
        "it has {nodes} nodes, and {count} hosts are named; for another number, write a file with `base` and `nodes`"
    );
    for role in spec.descriptions().filter(|_| count > 0) {
        for path in &role.uploads {
            let is_there = is_inside(path) && spec.here.join(path).exists();
            ensure!(is_there, "{}: {} is not beside the file", role.at("uploads"), path.display());
        }
    }
    Ok(())
}

/// Gives each node the address and the folder that it has on its host.
pub fn place(peers: &mut [Peer], machines: &[Machine]) -> Result<()> {
    let mut addresses = BTreeSet::new();
    for (node, remote, machine) in
        peers.iter_mut().zip(machines).filter_map(|(node, machine)| Some((node, machine.remote()?, machine)))
    {
        (node.address, node.folder) = (machine.address(), machine.folder().into());
        ensure!(
            addresses.insert(node.address),
            "{} has the address {}, as another of the hosts does",
            remote.host(),
            node.address
        );
    }
    Ok(())
}

/// One host, as the run needs it.
pub struct Setup<'a> {
    pub spec: &'a Spec,
    pub role: &'a Role,
    pub site: &'a Site,
    pub peers: &'a [Peer],
    pub machine: &'a Machine,
    pub remote: &'a Remote,
    /// They have a stand-in for the pid.
    pub templates: Templates<'a>,
}

impl Setup<'_> {
    /// The commands that will run on the host.
    fn lines(&self) -> Result<Vec<Vec<String>>> {
        let own_faults = self.role.faults.iter().filter(|(name, _)| self.site.settings.nemesis.contains(name));
        let of_faults = own_faults.flat_map(|(_, fault)| [&fault.start].into_iter().chain(&fault.heal));
        let questions = [&self.role.ready].into_iter().chain(&self.role.leader).filter_map(Question::command);
        let questions = questions.chain(&self.role.reconfigure);
        let questions = questions.filter(|line| self.templates.names_pid(line));
        self.role.commands.iter().chain(of_faults).chain(questions).map(|line| self.templates.words(line)).collect()
    }

    /// The files beside the target file that it lists, or that these texts name.
    fn uploads(&self, texts: &[String]) -> BTreeSet<PathBuf> {
        let named = named_beside(&self.remote.uploads(), texts);
        let local = named.chain(self.role.uploads.clone()).map(|path| self.spec.here.join(path));
        local.flat_map(|path| if path.is_file() { vec![path] } else { files_in(&path) }).collect()
    }

    async fn upload(&self, files: BTreeSet<PathBuf>) -> Result<()> {
        let bytes: u64 = files.iter().filter_map(|file| file.metadata().ok()).map(|about| about.len()).sum();
        ensure!(
            bytes <= MOST_UPLOADED,
            "the files that the nodes need from beside the target file are over {} MiB",
            MOST_UPLOADED >> 20
        );
        for file in files {
            let mode = if file.metadata()?.permissions().mode() & 0o111 != 0 { 0o755 } else { 0o644 };
            self.machine.upload(&file, &self.remote.uploads().join(file.strip_prefix(&self.spec.here)?), mode).await?;
        }
        Ok(())
    }

    async fn require(&self, program: &str, remedy: &str) -> Result<()> {
        ensure!(self.machine.is_installed(program).await?, "on {}, {program} is missing: {remedy}", self.remote.host());
        Ok(())
    }

    /// Copies what the role needs to the host, and checks that the rest is there.
    pub async fn supply(&self) -> Result<()> {
        let Setup { role, templates, .. } = *self;
        let lines = self.lines()?;
        let files = role
            .files
            .values()
            .chain(role.env.values())
            .map(|template| templates.render(template))
            .collect::<Result<Vec<_>>>()?;
        self.upload(self.uploads(&[lines.concat(), files].concat())).await?;
        for (program, package) in &role.requires {
            self.require(&templates.render(program)?, &format!("install the package {package}")).await?;
        }
        for program in
            lines.iter().map(|words| &words[0]).filter(|word| !Path::new(word).starts_with(self.machine.folder()))
        {
            self.require(program, "install it, or put it beside the target file").await?;
        }
        Ok(())
    }

    pub async fn join_network(&self) -> Result<()> {
        let site = self.site;
        let peers: Vec<_> = self.peers.iter().map(|peer| (peer.name.clone(), peer.address)).collect();
        let faults = NetworkFaults {
            cuts: site.needs(Ability::Network),
            shapes: site.needs(Ability::Packets),
            silences: self.machine.filesystem().is_some(),
        };
        self.remote.join_network(&site.links, &peers, faults).await
    }
}
