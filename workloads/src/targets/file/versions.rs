//! Refuses versions between which an upgrade would test nothing.

use super::spec::{ListedVersion, Peer, Spec};
use super::templates::Templates;
use super::validate::UNMADE_FOLDER;
use anyhow::{Result, ensure};
use std::path::Path;

/// All that decides what a node runs.
fn installation(spec: &Spec, templates: Templates, node: &Peer) -> Result<impl PartialEq + use<>> {
    let (role, templates) = (spec.role(node), templates.of_node(node, None));
    let texts = role.env.values().chain(role.files.values()).chain(role.copy.values());
    let texts = texts.chain(&role.user).chain(&role.working_dir);
    let texts = texts.map(|template| templates.render(template)).collect::<Result<Vec<_>>>()?;
    let paths = Vec::from_iter(role.files.keys().chain(role.copy.keys()).chain(&role.uploads).cloned());
    let image = role.fetched.as_ref().map(|fetched| fetched.image.id().to_string());
    Ok((templates.node_lines(role)?, Vec::from_iter(role.env.keys().cloned()), paths, texts, image))
}

/// Call it when the templates have been checked.
pub fn check(spec: &Spec) -> Result<()> {
    let peers = spec.peers(Path::new(UNMADE_FOLDER), false);
    let templates = Templates::new(spec, &peers);
    for (group, role) in (1..).zip(&spec.roles) {
        ensure!(
            role.later_versions.is_empty() || spec.roles.iter().all(|role| !role.faults.contains_key("upgrade")),
            "{}: a fault of this name would take the place of the one that moves {} between its `versions`",
            role.at("faults.upgrade"),
            role.name
        );
        let nodes = peers.iter().filter(|node| node.group == group);
        let nodes = Vec::from_iter(nodes.map(|node| spec.in_each_version(node)));
        let of_version = |version: usize| -> Result<Vec<_>> {
            nodes.iter().map(|node| installation(spec, templates, &node[version])).collect()
        };
        for (before, ListedVersion { name, place, .. }) in
            role.later_versions.iter().flat_map(|later| &later.listed).enumerate()
        {
            ensure!(
                of_version(before)? != of_version(before + 1)?,
                "{place}: in the version {name:?} the role {} runs just what it did before, so an upgrade would test \
                nothing; change its `commands`, `env`, `files` or `image`, or give it `versions = []`",
                role.name
            );
        }
    }
    Ok(())
}
