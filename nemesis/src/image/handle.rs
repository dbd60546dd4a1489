//! An image that is in the cache, and how its programs are run.

use super::digest::Digest;
use super::layer::Owner;
use super::manifest::Defaults;
use super::user;
use crate::machine::handle::Machine;
use crate::machine::root::container::Container;
use crate::machine::root::files::ImageFiles;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What Docker gives an image that sets none.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// An unpacked container image. [`Image::fetch`] gives one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub(super) id: Digest,
    pub(super) defaults: Defaults,
    /// Who owns its volumes or its working folder, unless that is root.
    pub(super) data_owner: Option<Owner>,
    #[serde(skip)]
    pub(super) tree: PathBuf,
}

impl Image {
    /// The digest of its configuration, which `docker images` shows as its id.
    pub fn id(&self) -> String {
        self.id.to_string()
    }

    /// The words that come before its command.
    pub fn entrypoint(&self) -> &[String] {
        self.defaults.entrypoint.as_deref().unwrap_or_default()
    }

    /// Its default command.
    pub fn command(&self) -> &[String] {
        self.defaults.cmd.as_deref().unwrap_or_default()
    }

    /// The command of its `HEALTHCHECK`.
    pub fn health_check(&self) -> Option<Vec<String>> {
        match self.defaults.healthcheck.as_ref()?.test.as_deref()? {
            [kind, words @ ..] if kind == "CMD" => Some(words.into()),
            [kind, script] if kind == "CMD-SHELL" => Some(vec!["/bin/sh".into(), "-c".into(), script.clone()]),
            _ => None,
        }
    }

    /// The TCP ports that it says it listens on.
    pub fn ports(&self) -> Vec<u16> {
        let ports = self.defaults.exposed_ports.iter().flat_map(BTreeMap::keys);
        ports.filter_map(|port| port.trim_end_matches("/tcp").parse().ok()).collect()
    }

    /// Declares more folders for its data, as `VOLUME` does. Each is made if the image lacks it.
    pub fn add_volumes(&mut self, folders: &[String]) {
        let volumes = self.defaults.volumes.get_or_insert_default();
        volumes.extend(folders.iter().map(|folder| (folder.clone(), serde_json::Value::Null)));
    }

    /// A process cannot change its user in a container of ours. So an image that would start as root and then become
    /// the owner of its data starts as that user, which the official images allow for.
    fn default_user(&self) -> String {
        match (self.defaults.user.as_deref().unwrap_or_default(), self.data_owner) {
            ("" | "root" | "0" | "root:root" | "0:0", Some((uid, gid))) => format!("{uid}:{gid}"),
            ("", None) => "0".into(),
            (user, _) => user.into(),
        }
    }

    /// How its programs are run, as `user` if that is given. The root is the image's own folder in the cache, which
    /// is only for looking at, until [`Image::install`] moves the container to a machine.
    pub fn container(&self, user: Option<&str>) -> Result<Container> {
        let user = user::find(&self.tree, user.unwrap_or(&self.default_user()))?;
        let mut env = BTreeMap::from([("PATH".into(), DEFAULT_PATH.into()), ("HOME".into(), user.home)]);
        let given = self.defaults.env.iter().flatten().filter_map(|variable| variable.split_once('='));
        env.extend(given.map(|(name, value)| (name.into(), value.into())));
        let working_dir = Path::new("/").join(self.defaults.working_dir.as_deref().unwrap_or_default());
        Ok(Container { root: self.tree.clone(), uid: user.uid, gid: user.gid, working_dir, env })
    }

    /// Copies its files into the folder of a node that is down, and makes `container` the machine's. If the folder has
    /// another image, that one's files go, and what the node has written stays. Each of `copies` is a path in the image,
    /// with the file or folder whose copy takes its place.
    pub async fn install(
        &self,
        machine: &Machine,
        container: Container,
        copies: BTreeMap<PathBuf, PathBuf>,
    ) -> Result<()> {
        #[cfg(target_os = "linux")]
        Container::check_support()?;
        let volumes = self.defaults.volumes.iter().flat_map(BTreeMap::keys).map(PathBuf::from).collect();
        let files = ImageFiles { tree: self.tree.clone(), volumes, working_dir: container.working_dir.clone(), copies };
        let mut container = Container { root: machine.folder().into(), ..container };
        container.env.entry("HOSTNAME".into()).or_insert_with(|| machine.name().into());
        machine.install_image(files, container).await
    }
}
