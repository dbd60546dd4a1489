//! Fetches the images that a target file names, and puts each on its nodes' machines.

use super::command::PROXIES;
use super::hosts::named_beside;
use super::spec::{Line, Peer, Question, Role, RoleImage, Spec};
use super::templates::{Templates, literal};
use super::user_files::real_path;
use super::validate::UNMADE_FOLDER;
use crate::support::terminal;
use anyhow::{Context, Result, bail, ensure};
use nemesis::{Container, Image, Machine, Reference, files_in};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MOST_COPIED: u64 = 512 << 20;

fn cache_folder() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches = variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let folder = variable("SHARDQUAKE_CACHE").or(caches.map(|caches| caches.join("shardquake")));
    folder.context("there is no home folder to cache it in; name a folder in SHARDQUAKE_CACHE")
}

/// Gives each role its image, and the keys that the image has defaults for. A pull needs this machine's network, so
/// call it before the sandbox is entered.
pub fn fetch_all(spec: &mut Spec, is_remote: bool) -> Result<()> {
    let peers = spec.peers(Path::new(UNMADE_FOLDER), false);
    let firsts = peers.iter().filter(|node| node.index == 0);
    for node in &Vec::from_iter(firsts.flat_map(|node| spec.in_each_version(node))) {
        let fetched = fetch(spec, spec.role(node), Templates::new(spec, &peers).of_node(node, None), is_remote)?;
        let role = spec.role_mut(node);
        if let Some(fetched) = &fetched {
            fill_in_defaults(role, &fetched.image)?;
        }
        role.fetched = fetched;
    }
    Ok(())
}

fn fetch(spec: &Spec, role: &Role, templates: Templates, is_remote: bool) -> Result<Option<RoleImage>> {
    ensure!(!is_remote || role.aliases.is_empty(), "{}: real hosts keep their own names", role.at("aliases"));
    let Some(template) = &role.image else {
        let given = [
            ("entrypoint", role.entrypoint.is_some()),
            ("user", role.user.is_some()),
            ("working_dir", role.working_dir.is_some()),
            ("volumes", !role.volumes.is_empty()),
            ("copy", !role.copy.is_empty()),
        ];
        let Some((key, _)) = given.into_iter().find(|&(_, is_given)| is_given) else { return Ok(None) };
        bail!("{}: `{key}` is only for a role that has an `image`", role.at(key));
    };
    let place = role.at("image");
    ensure!(!is_remote, "{place}: an image runs only on this machine, since real hosts get no namespaces");
    let name = templates.render_at(&place, template)?;
    let here = place.folder().unwrap_or(&spec.here);
    let fetch = || Image::fetch(&Reference::parse(&name, here)?, &cache_folder()?, &|step| terminal::tell(step));
    let mut image = fetch().map_err(|error| place.error(format!("cannot use the image {name}: {error:#}")))?;
    image.add_volumes(&role.volumes);
    let render = |key, template: &Option<String>| {
        template.as_ref().map(|text| templates.render_at(&role.at(key), text)).transpose()
    };
    let user = render("user", &role.user)?;
    let place = if user.is_some() { role.at("user") } else { place };
    let mut container = image.container(user.as_deref()).map_err(|error| place.error(error))?;
    if let Some(folder) = render("working_dir", &role.working_dir)? {
        container.working_dir = Path::new("/").join(folder);
    }
    if let Some(template) = role.env.get("PATH") {
        container.env.insert("PATH".into(), templates.render_at(&role.at("env.PATH"), template)?);
    }
    Ok(Some(RoleImage { name, image, container }))
}

fn fill_in_defaults(role: &mut Role, image: &Image) -> Result<()> {
    let as_line = |words: &[String]| -> Line { words.iter().map(|word| literal(word)).collect() };
    if role.commands.is_empty() {
        // As in Docker, the image's command belongs to the image's own entry point.
        role.commands.push(if role.entrypoint.is_none() { as_line(image.command()) } else { Line::new() });
    }
    role.entrypoint.get_or_insert_with(|| as_line(image.entrypoint()));
    if role.ready.is_missing() {
        let addresses: Line = image.ports().iter().map(|port| format!("{{{{ address }}}}:{port}")).collect();
        let line = match image.health_check() {
            Some(words) => as_line(&words),
            None if addresses.is_empty() => {
                bail!("{}: it needs `ready`, since its image has no health check and exposes no port", role.at("ready"))
            }
            None => [vec!["{{ shardquake }}".into(), "connect".into()], addresses].concat(),
        };
        role.ready = Question::Command(line);
    }
    Ok(())
}

/// The paths in the image that get a copy of one of this machine's files, each with that file. They are those of `copy`,
/// and the files beside the target file that are named where only the image's programs can see them.
fn copies(spec: &Spec, node: &Peer, templates: Templates) -> Result<BTreeMap<PathBuf, PathBuf>> {
    let (role, templates) = (spec.role(node), templates.of_node(node, Some(1)).via(node));
    let mut texts = templates.node_lines(role)?.concat();
    let of_faults = role.faults.values().flat_map(|fault| [&fault.start].into_iter().chain(&fault.heal));
    let of_members = role.member.iter().flat_map(|member| [&member.remove, &member.add]);
    let questions =
        [&role.ready].into_iter().chain(&role.leader).filter_map(Question::command).chain(&role.reconfigure);
    // The system's set-up is filled in for one node only, and may make no sense for this one.
    let lines = questions.chain(of_faults).chain(of_members).chain(&role.setup).chain(&spec.setup);
    let lines = lines.filter_map(|line| templates.words(line).ok());
    texts.extend(lines.filter(|words| words.first().is_some_and(|word| templates.image_has(word))).flatten());
    texts.extend(role.files.values().chain(role.env.values()).filter_map(|template| templates.render(template).ok()));

    if let Some(path) = role.uploads.iter().find(|path| !spec.here.join(path).exists()) {
        bail!("{}: {} is not beside the file", role.at("uploads"), path.display());
    }
    let named = named_beside(&spec.here, &texts).chain(role.uploads.clone()).map(|path| spec.here.join(path));
    let mut copies: BTreeMap<_, _> =
        named.filter(|path| path.exists() && !templates.is_node_data(path)).map(|path| (path.clone(), path)).collect();
    for (path, template) in &role.copy {
        let place = role.at(&format!("copy.{}", path.display()));
        ensure!(
            path.is_absolute() && path.file_name().is_some(),
            "{place}: it needs a path in the image, such as /etc/app.conf"
        );
        let source = place.folder().unwrap_or(&spec.here).join(templates.render_at(&place, template)?);
        ensure!(source.is_file() || source.is_dir(), "{place}: {} is neither a file nor a folder", source.display());
        copies.insert(path.clone(), source);
    }
    let files = copies.values().flat_map(|path| if path.is_file() { vec![path.clone()] } else { files_in(path) });
    let bytes: u64 = files.filter_map(|file| file.metadata().ok()).map(|about| about.len()).sum();
    ensure!(
        bytes <= MOST_COPIED,
        "{}: the files to copy into the image are over {} MiB",
        role.at("copy"),
        MOST_COPIED >> 20
    );
    Ok(copies)
}

/// Finds the mistakes in what the nodes run in their images.
pub fn check_all(spec: &Spec) -> Result<()> {
    let peers = spec.peers(Path::new(UNMADE_FOLDER), false);
    let mut nodes = peers.iter().flat_map(|node| spec.in_each_version(node));
    nodes.try_for_each(|node| check(spec, &node, Templates::new(spec, &peers).of_node(&node, None)))
}

fn check(spec: &Spec, node: &Peer, templates: Templates) -> Result<()> {
    let role = spec.role(node);
    let Some(RoleImage { name, container, .. }) = &role.fetched else { return Ok(()) };
    let entrypoint = role.entrypoint.as_ref().filter(|line| !line.is_empty());
    let entrypoint = entrypoint.map(|line| templates.words_at(&role.at("entrypoint"), line)).transpose()?;
    let mut programs = Vec::new();
    for (index, line) in role.commands.iter().enumerate() {
        let place = role.at(&format!("commands.{index}"));
        let words = if line.is_empty() { Vec::new() } else { templates.words_at(&place, line)? };
        programs.push(match (&entrypoint, words.first()) {
            (Some(words), _) => (role.at("entrypoint"), words[0].clone()),
            (None, Some(program)) => (place, program.clone()),
            (None, None) => bail!("{place}: there must be a command, since the image {name} has none"),
        });
    }
    let copies = copies(spec, node, templates)?;
    check_paths(role, container, &copies)?;
    for (place, program) in programs {
        let is_copied = copies.keys().any(|path| container.working_dir.join(&program).starts_with(path));
        ensure!(container.has_program(&program) || is_copied, "{place}: the image {name} has no program {program}");
    }
    Ok(())
}

/// A path may be covered by one of the machine's, or be of the wrong kind in the image.
fn check_paths(role: &Role, container: &Container, copies: &BTreeMap<PathBuf, PathBuf>) -> Result<()> {
    let original = |path: &Path| container.metadata(path).filter(|_| !copies.keys().any(|copy| path.starts_with(copy)));
    for (key, path) in role.files.keys().map(|path| ("files", path)).chain(role.copy.keys().map(|path| ("copy", path)))
    {
        let place = role.at(&format!("{key}.{}", path.display()));
        ensure!(!container.is_mounted(path), "{place}: the node would not see it, since this path is its machine's");
        ensure!(!original(path).is_some_and(|found| found.is_dir()), "{place}: it is a folder in the image");
    }
    let volumes = role.volumes.iter().enumerate().map(|(index, path)| (format!("volumes.{index}"), Path::new(path)));
    for (key, path) in volumes.chain([("working_dir".into(), &*container.working_dir)]) {
        let place = role.at(&key);
        ensure!(!path.to_string_lossy().contains(":/"), "{place}: it takes only a folder's path in the image");
        ensure!(original(path).is_none_or(|found| found.is_dir()), "{place}: {} is no folder", path.display());
    }
    Ok(())
}

/// A folder that holds the run's `data` would be copied into itself.
pub fn check_copies_against(spec: &Spec, data: &Path) -> Result<()> {
    let (peers, data) = (spec.peers(Path::new(UNMADE_FOLDER), false), real_path(&std::path::absolute(data)?));
    let nodes = peers.iter().flat_map(|node| spec.in_each_version(node));
    for node in nodes.filter(|node| spec.role(node).fetched.is_some()) {
        for (path, source) in copies(spec, &node, Templates::new(spec, &peers))? {
            ensure!(
                !data.starts_with(real_path(&source)),
                "{}: {} cannot be copied into the image, since it holds this run; choose another --out",
                spec.role(&node).at(&format!("copy.{}", path.display())),
                source.display()
            );
        }
    }
    Ok(())
}

/// `env` is the role's own, which every command in the image gets.
pub async fn install(
    spec: &Spec,
    node: &Peer,
    machine: &Machine,
    templates: Templates<'_>,
    env: &[(String, String)],
) -> Result<()> {
    let Some(RoleImage { image, container, .. }) = &spec.role(node).fetched else { return Ok(()) };
    let copies = copies(spec, node, templates)?;
    let mut container = container.clone();
    container.env.retain(|name, _| !PROXIES.contains(&&*name.to_lowercase()));
    container.env.extend(env.iter().cloned());
    image.install(machine, container, copies).await
}
