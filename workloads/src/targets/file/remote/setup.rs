//! Gets a host ready for its node, and finds out what it lacks before any node starts.

use super::link::Link;
use super::protocol::{Hello, Needs, Task};
use super::ssh;
use crate::api::{HostName, Hosts};
use crate::targets::file::machine::files_in;
use crate::targets::file::spec::{Peer, Spec};
use crate::targets::file::templates::{Paths, Templates};
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::try_join_all;
use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

const MOST_UPLOADED: u64 = 512 << 20;
/// Small enough to cross a slow link well within the agent's patience.
const PIECE: usize = 128 << 10;

fn is_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}

/// What can be checked without a connection.
pub fn check(spec: &Spec, hosts: &Hosts) -> Result<()> {
    let count = hosts.each()?.len();
    let nodes = spec.nodes.len() + spec.observers.len();
    ensure!(
        count == 0 || count == nodes,
        "it has {nodes} nodes, and {count} hosts are named; for another number, write a file with `base` and `nodes`"
    );
    if let Some(key) = &hosts.private_key {
        std::fs::File::open(key).with_context(|| format!("cannot read the key {}", key.display()))?;
    }
    for path in spec.uploads.iter().filter(|_| count > 0) {
        ensure!(
            is_inside(path) && spec.here.join(path).exists(),
            "uploads names {}, which is not beside the file",
            path.display()
        );
    }
    Ok(())
}

/// Gives a node the address and the folder that it has on its host.
pub fn place(node: &mut Peer, host: &HostName, hello: &Hello) -> Result<Paths> {
    let name = host.destination;
    let address = host.address.or(hello.address);
    node.address =
        address.with_context(|| format!("ssh did not reach {name} at an IPv4 address; give one as {name}=ADDRESS"))?;
    node.folder = hello.folder.join("data").join(&node.name);
    Ok(Paths { here: hello.folder.join("here"), shardquake: hello.folder.join(ssh::PROGRAM) })
}

/// One host, as the run needs it.
pub struct Setup<'a> {
    pub spec: &'a Spec,
    pub node: &'a Peer,
    pub peers: &'a [Peer],
    pub link: &'a Link,
    pub paths: &'a Paths,
    /// With a stand-in for the pid.
    pub templates: Templates<'a>,
    /// Those that the run has.
    pub faults: &'a [String],
    /// Whether some fault needs to cut links.
    pub firewall: bool,
    /// The file system whose rules a power cut follows, if some fault needs a drive.
    pub power: Option<String>,
}

impl Setup<'_> {
    /// The commands that will run on the host.
    fn lines(&self) -> Result<Vec<Vec<String>>> {
        let own_faults = self.spec.faults.iter().filter(|(name, _)| self.faults.contains(name));
        let of_faults = own_faults.flat_map(|(_, fault)| [&fault.start].into_iter().chain(&fault.heal));
        let questions = [&self.spec.ready].into_iter().chain(&self.spec.leader).chain(&self.spec.reconfigure);
        let questions = questions.filter(|line| self.templates.names_pid(line));
        self.spec.commands.iter().chain(of_faults).chain(questions).map(|line| self.templates.words(line)).collect()
    }

    /// The files beside the target file that it lists, or that these texts name.
    fn uploads(&self, texts: &[String]) -> BTreeSet<PathBuf> {
        let here = format!("{}/", self.paths.here.display());
        let rests = texts.iter().flat_map(|text| text.split(&here).skip(1));
        // A name may be the whole rest of an argument, spaces and all, or end where a script or a setting goes on.
        let names = rests.flat_map(|rest| {
            [
                rest,
                rest.split(|letter: char| letter.is_whitespace() || "\"':,;)".contains(letter)).next().unwrap_or(rest),
            ]
        });
        let named = names.filter(|name| !name.is_empty()).map(PathBuf::from).filter(|path| is_inside(path));
        let local = named.chain(self.spec.uploads.clone()).map(|path| self.spec.here.join(path));
        local.flat_map(|path| if path.is_file() { vec![path] } else { files_in(&path) }).collect()
    }

    async fn write(&self, path: &Path, bytes: &[u8], is_executable: bool) -> Result<()> {
        // The first piece is empty, so that an empty file is made too.
        let pieces = [&[][..]].into_iter().chain(bytes.chunks(PIECE));
        let task = |piece| Task::Write { path: path.into(), bytes: BASE64_STANDARD.encode(piece), is_executable };
        for window in pieces.collect::<Vec<_>>().chunks(16) {
            try_join_all(window.iter().map(|piece| self.link.ask(task(piece)))).await?;
        }
        Ok(())
    }

    async fn upload(&self, files: BTreeSet<PathBuf>) -> Result<()> {
        let bytes: u64 = files.iter().filter_map(|file| file.metadata().ok()).map(|about| about.len()).sum();
        ensure!(
            bytes <= MOST_UPLOADED,
            "the files that the nodes need from beside the target file are over {} MiB",
            MOST_UPLOADED >> 20
        );
        for file in files {
            let contents = std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            let is_executable = file.metadata()?.permissions().mode() & 0o111 != 0;
            self.write(&self.paths.here.join(file.strip_prefix(&self.spec.here)?), &contents, is_executable).await?;
        }
        Ok(())
    }

    fn needs(&self, lines: &[Vec<String>]) -> Result<Needs> {
        let required = |(program, package): (&String, _)| {
            Ok((self.templates.render(program)?, format!("install the package {package}")))
        };
        let mut programs = self.spec.requires.iter().map(required).collect::<Result<Vec<_>>>()?;
        let run =
            lines.iter().map(|words| &words[0]).filter(|program| !Path::new(program).starts_with(&self.node.folder));
        programs.extend(run.map(|program| (program.clone(), "install it, or put it beside the target file".into())));
        Ok(Needs {
            node: self.node.name.clone(),
            folder: self.node.folder.clone(),
            address: self.node.address,
            peers: self.peers.iter().map(|peer| peer.address).collect(),
            programs,
            firewall: self.firewall,
            power: self.power.clone(),
        })
    }

    pub async fn run(self) -> Result<()> {
        let lines = self.lines()?;
        let files =
            self.spec.files.values().map(|template| self.templates.render(template)).collect::<Result<Vec<_>>>()?;
        self.upload(self.uploads(&[lines.concat(), files.clone()].concat())).await?;
        self.link.ask(Task::Prepare(self.needs(&lines)?)).await?;
        for (path, text) in self.spec.files.keys().zip(files) {
            self.write(&self.node.folder.join(path), text.as_bytes(), false).await?;
        }
        Ok(())
    }
}
