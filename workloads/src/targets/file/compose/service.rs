//! Reads one service of a compose file.

use super::mounts::Mounts;
use super::project::Project;
use super::variables;
use super::yaml::{Node, Value};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::time::Duration;

const MOST_REPLICAS: usize = 64;
const MOST_EXTENDED: usize = 16;

const CARRIED_OVER: [&str; 25] = [
    "build",
    "command",
    "configs",
    "container_name",
    "depends_on",
    "deploy",
    "entrypoint",
    "env_file",
    "environment",
    "expose",
    "extends",
    "healthcheck",
    "hostname",
    "image",
    "links",
    "networks",
    "ports",
    "profiles",
    "restart",
    "scale",
    "secrets",
    "tmpfs",
    "user",
    "volumes",
    "working_dir",
];

pub struct Service {
    pub name: String,
    pub source: Node,
    /// It is empty if only `build` says what the image is.
    pub image: String,
    pub replicas: usize,
    pub hostname: Option<String>,
    /// Its other names on the network.
    pub aliases: Vec<String>,
    pub entrypoint: Option<Vec<String>>,
    pub command: Option<Vec<String>>,
    pub user: Option<String>,
    pub working_dir: Option<String>,
    pub env: BTreeMap<String, String>,
    pub mounts: Mounts,
    pub health_check: Option<Vec<String>>,
    pub start_period: Option<Duration>,
    /// The TCP ports that it listens on.
    pub ports: Vec<String>,
    pub restarts: bool,
    pub dependencies: Vec<Dependency>,
}

pub struct Dependency {
    pub service: String,
    pub condition: Condition,
    /// Another name by which `links` knows it.
    pub alias: Option<String>,
    pub source: Node,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    Started,
    Healthy,
    Completed,
}

/// `None` for a service that `docker compose up` would not start, or that cannot be run.
pub fn read(project: &Project, name: &str, node: &Node) -> Result<Option<Service>> {
    let node = &extended(project, node, 0)?;
    let replicas = replicas(project, node)?;
    let left_out = match node.get("profiles") {
        Some(profiles) if !profiles.items()?.is_empty() => Some("it runs only in a profile"),
        _ if replicas == 0 => Some("it has no replicas"),
        _ if node.get("extends").is_some_and(|base| base.get("file").is_some()) => {
            Some("it extends another file; `docker compose config` writes both as one")
        }
        _ => None,
    };
    if let Some(reason) = left_out {
        project.note(node, format!("left out, since {reason}"));
        return Ok(None);
    }
    project.note_others(node, &CARRIED_OVER)?;
    let check = node.get("healthcheck");
    Ok(Some(Service {
        name: name.into(),
        source: node.clone(),
        image: image(project, node)?,
        replicas,
        hostname: project.text_at(node, "hostname")?,
        aliases: aliases(project, node)?,
        entrypoint: node.get("entrypoint").map(|line| words(project, line)).transpose()?,
        command: node.get("command").map(|line| words(project, line)).transpose()?,
        user: project.text_at(node, "user")?.filter(|user| !user.is_empty()),
        working_dir: project.text_at(node, "working_dir")?,
        env: environment(project, node)?,
        mounts: mounts(project, node)?,
        health_check: check.map(|check| health_check(project, check)).transpose()?.flatten(),
        start_period: check
            .and_then(|check| check.get("start_period"))
            .map(|time| duration(project, time))
            .transpose()?,
        ports: ports(project, node)?,
        restarts: restarts(project, node)?,
        dependencies: dependencies(project, node)?,
    }))
}

fn items_at<'a>(node: &'a Node, key: &str) -> Result<&'a [Node]> {
    node.get(key).map_or(Ok(&[]), Node::items)
}

/// With the keys of the service that it extends, if that is in the same file.
fn extended(project: &Project, node: &Node, depth: usize) -> Result<Node> {
    node.entries()?;
    let Some(base) = node.get("extends").filter(|base| base.get("file").is_none()) else { return Ok(node.clone()) };
    ensure!(depth < MOST_EXTENDED, base.error("the services extend each other in a circle"));
    let name = project.text(base.get("service").unwrap_or(base))?;
    let found = project.top.get("services").and_then(|services| services.get(&name));
    let found = found.ok_or_else(|| base.error(format!("there is no service {name:?}")))?;
    let base = extended(project, found, depth + 1)?;
    // One that leads on to another file keeps saying so.
    let mut own = node.clone();
    if let Value::Map(entries) = &mut own.value {
        entries.retain(|(key, _)| key != "extends");
    }
    Ok(overlaid("", &base, &own))
}

/// Maps are merged and lists joined, except that a command replaces a command.
fn overlaid(key: &str, base: &Node, own: &Node) -> Node {
    let value = match (&base.value, &own.value) {
        (Value::Map(inherited), Value::Map(entries)) => {
            let kept = inherited.iter().filter(|(name, _)| entries.iter().all(|(own, _)| own != name)).cloned();
            let over = |(name, node): &(String, Node)| {
                (name.clone(), base.get(name).map_or_else(|| node.clone(), |base| overlaid(name, base, node)))
            };
            Value::Map(kept.chain(entries.iter().map(over)).collect())
        }
        _ if ["environment", "env_file", "depends_on"].contains(&key) => {
            Value::List([base.one_or_many(), own.one_or_many()].concat())
        }
        (Value::List(inherited), Value::List(items)) if !["command", "entrypoint", "test"].contains(&key) => {
            Value::List([&inherited[..], items].concat())
        }
        _ => own.value.clone(),
    };
    let mut node = own.clone();
    node.value = value;
    node
}

fn image(project: &Project, node: &Node) -> Result<String> {
    let Some(place) = node.get("image") else {
        ensure!(node.get("build").is_some(), node.error("it has neither `image` nor `build`"));
        return Ok(String::new());
    };
    let image = project.text(place)?;
    ensure!(!image.starts_with(['.', '/']), place.error(format!("{image:?} is no image's name")));
    nemesis::Reference::parse(&image, "".as_ref()).map_err(|error| place.error(error))?;
    Ok(image)
}

fn replicas(project: &Project, node: &Node) -> Result<usize> {
    let deploy = node.get("deploy");
    deploy.map_or(Ok(()), |deploy| project.note_others(deploy, &["replicas", "restart_policy"]))?;
    let Some(count) = deploy.and_then(|deploy| deploy.get("replicas")).or(node.get("scale")) else { return Ok(1) };
    let number = project.text(count)?.parse().ok().filter(|&number| number <= MOST_REPLICAS);
    number.ok_or_else(|| count.error(format!("it must be a number from 0 to {MOST_REPLICAS}")))
}

fn words(project: &Project, line: &Node) -> Result<Vec<String>> {
    if let Value::List(words) = &line.value {
        return words.iter().map(|word| project.text(word)).collect();
    }
    // To Compose, a # starts no comment. The mark that stands in for it cannot be in an argument.
    let words =
        shlex::split(&project.text(line)?.replace('#', "\0")).ok_or_else(|| line.error("a quote is not closed"))?;
    Ok(words.iter().map(|word| word.replace('\0', "#")).collect())
}

fn duration(project: &Project, node: &Node) -> Result<Duration> {
    humantime::parse_duration(&project.text(node)?).map_err(|_| node.error("it must be a time, such as 1m30s"))
}

fn environment(project: &Project, node: &Node) -> Result<BTreeMap<String, String>> {
    let mut env = BTreeMap::new();
    for file in node.get("env_file").into_iter().flat_map(Node::one_or_many) {
        if file.is_map() {
            project.note_others(file, &["path", "required"])?;
        }
        let path = project.path(&project.text(file.get("path").unwrap_or(file))?);
        if path.exists() || project.flag_at(file, "required")? != Some(false) {
            let read = variables::read_file(&path, &|name, is_needed| project.variable(file, name, is_needed));
            env.extend(read.map_err(|error| file.error(format!("{error:#}")))?);
        }
    }
    let mut set = |place: &Node, name: &str, value: Option<String>| {
        ensure!(!name.is_empty() && !name.contains('='), place.error("no variable can have this name"));
        // A name alone passes on the value that it has outside.
        env.extend(value.or_else(|| project.variable(place, name, false)).map(|value| (name.into(), value)));
        Ok(())
    };
    for item in node.get("environment").into_iter().flat_map(Node::one_or_many) {
        if item.is_map() {
            item.entries()?.iter().try_for_each(|(name, value)| set(value, name, project.text_at(item, name)?))?;
            continue;
        }
        match project.text(item)?.split_once('=') {
            Some((name, value)) => set(item, name, Some(value.into()))?,
            None => set(item, &project.text(item)?, None)?,
        }
    }
    Ok(env)
}

fn mounts(project: &Project, node: &Node) -> Result<Mounts> {
    let mut mounts = Mounts::default();
    items_at(node, "volumes")?.iter().try_for_each(|volume| mounts.add_volume(project, volume))?;
    for (kind, folder) in [("configs", "/"), ("secrets", "/run/secrets")] {
        items_at(node, kind)?.iter().try_for_each(|file| mounts.add_file(project, file, kind, folder))?;
    }
    for item in node.get("tmpfs").into_iter().flat_map(Node::one_or_many) {
        let folder: String = project.text(item)?.split(':').take(1).collect();
        project.note(item, format!("{folder} is a folder on the node's disk, and no tmpfs"));
        mounts.volumes.push(folder);
    }
    Ok(mounts)
}

fn aliases(project: &Project, node: &Node) -> Result<Vec<String>> {
    let mut aliases = Vec::from_iter(project.text_at(node, "container_name")?);
    let Some(networks) = node.get("networks") else { return Ok(aliases) };
    let count = if networks.is_map() { networks.entries()?.len() } else { networks.items()?.len() };
    if count > 1 {
        project.note(networks, "all nodes are on one network, with one address each");
    }
    for (_, network) in networks.entries().unwrap_or_default() {
        project.note_others(network, &["aliases"])?;
        for alias in items_at(network, "aliases")? {
            aliases.push(project.text(alias)?);
        }
    }
    Ok(aliases)
}

fn health_check(project: &Project, check: &Node) -> Result<Option<Vec<String>>> {
    check.entries()?;
    if ["interval", "timeout", "retries", "start_interval"].iter().any(|key| check.get(key).is_some()) {
        project.note(
            check,
            "its times and retries are not carried over; it is asked until it succeeds, for 3 s each time",
        );
    }
    project
        .note_others(check, &["test", "disable", "start_period", "interval", "timeout", "retries", "start_interval"])?;
    let in_shell = |script: String| Ok(Some(vec!["/bin/sh".into(), "-c".into(), script]));
    let is_disabled = project.flag_at(check, "disable")? == Some(true);
    let Some(test) = check.get("test").filter(|_| !is_disabled) else { return Ok(None) };
    if test.items().is_err() {
        return in_shell(project.text(test)?);
    }
    match words(project, test)?.split_first() {
        Some((kind, _)) if kind == "NONE" => Ok(None),
        Some((kind, words @ [_, ..])) if kind == "CMD" => Ok(Some(words.into())),
        Some((kind, words @ [_, ..])) if kind == "CMD-SHELL" => in_shell(words.join(" ")),
        _ => Err(test.error("it must be CMD or CMD-SHELL and then a command, or else NONE")),
    }
}

fn ports(project: &Project, node: &Node) -> Result<Vec<String>> {
    node.get("ports")
        .into_iter()
        .for_each(|ports| project.note(ports, "no port is published; clients reach each node at its own address"));
    let mut ports = Vec::new();
    for item in [items_at(node, "ports")?, items_at(node, "expose")?].into_iter().flatten() {
        let text = project.text(item.get("target").unwrap_or(item))?;
        let (range, protocol) =
            text.rsplit(':').next().map(|last| last.split_once('/').unwrap_or((last, "tcp"))).unwrap_or_default();
        let first = range.split('-').next().and_then(|first| first.parse::<u16>().ok());
        let first = first.ok_or_else(|| item.error(format!("{text:?} does not end with a port")))?.to_string();
        if project.text_at(item, "protocol")?.as_deref().unwrap_or(protocol) == "tcp" && !ports.contains(&first) {
            ports.push(first);
        }
    }
    Ok(ports)
}

fn restarts(project: &Project, node: &Node) -> Result<bool> {
    let of_deploy = node.get("deploy").and_then(|deploy| deploy.get("restart_policy"));
    of_deploy.map_or(Ok(()), |policy| project.note_others(policy, &["condition"]))?;
    let Some(policy) = of_deploy.and_then(|policy| policy.get("condition")).or(node.get("restart")) else {
        return Ok(of_deploy.is_some());
    };
    match project.text(policy)?.split(':').next() {
        Some("no" | "none" | "false") => Ok(false),
        Some("always" | "any" | "unless-stopped" | "on-failure") => Ok(true),
        _ => Err(policy.error("it must be no, always, on-failure or unless-stopped")),
    }
}

fn dependencies(project: &Project, node: &Node) -> Result<Vec<Dependency>> {
    let mut dependencies = Vec::new();
    let mut add = |service: &str, condition, alias: Option<&str>, source: &Node| {
        let is_known = project.top.get("services").and_then(|services| services.get(service)).is_some();
        ensure!(
            is_known || project.top.get("include").is_some(),
            source.error(format!("there is no service {service:?}"))
        );
        dependencies.push(Dependency {
            service: service.into(),
            condition,
            alias: alias.map(Into::into),
            source: source.clone(),
        });
        Ok(())
    };
    for item in node.get("depends_on").into_iter().flat_map(Node::one_or_many).chain(items_at(node, "links")?) {
        if !item.is_map() {
            let text = project.text(item)?;
            let (service, alias) =
                text.split_once(':').map_or((&*text, None), |(service, alias)| (service, Some(alias)));
            add(service, Condition::Started, alias, item)?;
            continue;
        }
        for (service, how) in item.entries()? {
            project.note_others(how, &["condition"])?;
            let condition = match project.text_at(how, "condition")?.as_deref() {
                None | Some("service_started") => Condition::Started,
                Some("service_healthy") => Condition::Healthy,
                Some("service_completed_successfully") => Condition::Completed,
                Some(other) => return Err(how.error(format!("there is no condition {other:?}"))),
            };
            add(service, condition, None, how)?;
        }
    }
    Ok(dependencies)
}
