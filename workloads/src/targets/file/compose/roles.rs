//! Writes services as the roles of a target file.
//!
//! Faults pick majorities and minorities within a role. So services such as `etcd1`, `etcd2` and `etcd3`, which a
//! compose file must spell out one by one, become the nodes of one role, with templates for what differs between them.

use super::project::Project;
use super::service::{Condition, Dependency, Service};
use crate::targets::file::templates::literal;
use anyhow::{Result, ensure};
use std::collections::BTreeSet;

const MOST_NODES: usize = 64;
const WIDTH: usize = 120;
/// A node has this many seconds to get ready, after its `start_period`.
const START_SECONDS: u64 = 60;

/// One service, with the names that its nodes get.
struct Member<'a> {
    service: &'a Service,
    nodes: Vec<String>,
    aliases: Vec<String>,
}

struct Role<'a> {
    name: String,
    members: Vec<Member<'a>>,
    after: BTreeSet<usize>,
    starts_in_order: bool,
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '-' || letter == '_'
}

fn plain(name: &str) -> String {
    name.replace(|letter| !is_in_name(letter), "-")
}

/// `etcd` for `etcd-2`.
fn stem(name: &str) -> &str {
    name.trim_end_matches(|letter: char| letter.is_ascii_digit()).trim_end_matches(['-', '_', '.'])
}

fn quoted(text: &str) -> String {
    serde_json::json!(text).to_string().replace('\x7f', "\\u007f")
}

/// On one line if it fits, and otherwise on as few as it can.
fn array(items: &[String]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for item in items.iter().map(|item| quoted(item)) {
        match lines.last_mut().filter(|line| line.len() + item.len() + "  , ,".len() <= WIDTH) {
            Some(line) => *line += &format!(", {item}"),
            None => lines.push(item),
        }
    }
    let fits = lines.len() <= 1 && lines.concat().len() + "entrypoint = []".len() <= WIDTH;
    if fits { format!("[{}]", lines.concat()) } else { format!("[\n  {},\n]", lines.join(",\n  ")) }
}

impl<'a> Member<'a> {
    fn new(project: &Project, service: &'a Service, all: &[&Service]) -> Member<'a> {
        let is_free = |name: &&String| {
            let mut others = all.iter().filter(|other| other.name != service.name);
            **name == plain(name) && others.all(|other| other.name != **name && other.hostname.as_ref() != Some(name))
        };
        let hostname =
            service.hostname.as_ref().filter(|name| service.replicas == 1 && !name.is_empty()).filter(is_free);
        if let (Some(place), None) = (service.source.get("hostname"), hostname) {
            project.note(place, "others can reach the node by this name, but it is not the node's host name");
        }
        let nodes = match service.replicas {
            1 => vec![hostname.cloned().unwrap_or(plain(&service.name))],
            count => (1..=count).map(|number| format!("{}-{number}", plain(&service.name))).collect(),
        };
        let links = all.iter().flat_map(|other| &other.dependencies).filter(|link| link.service == service.name);
        let names = [&service.name].into_iter().chain(&service.hostname).chain(&service.aliases);
        let mut aliases = Vec::new();
        for name in names.chain(links.filter_map(|link| link.alias.as_ref())) {
            if !name.split('.').all(|part| !part.is_empty() && part.chars().all(is_in_name)) {
                project.note(&service.source, format!("{name:?} is not carried over, since it is no host's name"));
            } else if !nodes.contains(name) && !aliases.contains(name) {
                aliases.push(name.clone());
            }
        }
        Member { service, nodes, aliases }
    }

    /// What must be the same in all of a role's services, since no template can make it differ.
    fn shape(&self) -> impl PartialEq + use<'a> {
        let service = self.service;
        let lengths =
            [&service.entrypoint, &service.command, &service.health_check].map(|line| line.as_ref().map(Vec::len));
        let keys =
            [&service.env, &service.mounts.copies, &service.mounts.files].map(|table| Vec::from_iter(table.keys()));
        let ports = service.health_check.is_none().then_some(service.ports.len());
        (lengths, keys, ports, self.aliases.len(), &service.user, &service.working_dir, service.restarts)
    }

    fn seems_replica_of(&self, other: &Member) -> bool {
        let (ours, theirs) = (self.service, other.service);
        stem(&ours.name) == stem(&theirs.name) && ours.image == theirs.image && ours.replicas + theirs.replicas == 2
    }
}

impl<'a> Role<'a> {
    /// A template that gives each member its own value.
    fn template(&self, of: impl Fn(&Member<'a>) -> String) -> String {
        let values: Vec<String> = self.members.iter().map(of).collect();
        let by_name = |(member, value): (&Member, &String)| value.replace(&member.nodes[0], "{{ name }}");
        let by_name: Vec<String> = self.members.iter().zip(&values).map(by_name).collect();
        if values.iter().all(|value| *value == values[0]) {
            literal(&values[0])
        } else if by_name.iter().all(|value| *value == by_name[0]) && values.iter().all(|value| !value.contains('{')) {
            by_name[0].clone()
        } else {
            format!("{{{{ {}[index] }}}}", serde_json::json!(values))
        }
    }

    /// Templates for a list that has the same length in every member.
    fn templates(&self, of: impl for<'m> Fn(&'m Member<'a>) -> Option<&'m Vec<String>>) -> Option<Vec<String>> {
        let word =
            |index: usize| self.template(|member| of(member).map(|words| words[index].clone()).unwrap_or_default());
        Some((0..of(&self.members[0])?.len()).map(word).collect())
    }

    fn ready(&self) -> Option<Vec<String>> {
        self.templates(|member| member.service.health_check.as_ref()).or_else(|| {
            let ports = self.templates(|member| Some(&member.service.ports)).filter(|ports| !ports.is_empty())?;
            let addresses = ports.iter().map(|port| format!("{{{{ address }}}}:{port}"));
            Some(["{{ shardquake }}".into(), "connect".into()].into_iter().chain(addresses).collect())
        })
    }

    fn text(&self, all: &[Role]) -> String {
        let services = || self.members.iter().map(|member| member.service);
        let first = self.members[0].service;
        let filled = |items: Vec<String>| Some(array(&items)).filter(|_| !items.is_empty());
        let volumes = BTreeSet::from_iter(services().flat_map(|service| service.mounts.volumes.clone()));
        let start_period = services().filter_map(|service| service.start_period).max();
        let timeout = start_period.map(|period| period.as_secs().saturating_add(START_SECONDS).min(3600));
        let keys = [
            ("nodes", filled(self.members.iter().flat_map(|member| member.nodes.clone()).collect())),
            ("aliases", self.templates(|member| Some(&member.aliases)).and_then(filled)),
            ("image", Some(quoted(&literal(&first.image)))),
            ("user", first.user.as_ref().map(|user| quoted(&literal(user)))),
            ("working_dir", first.working_dir.as_ref().map(|folder| quoted(&literal(folder)))),
            ("volumes", filled(volumes.into_iter().collect())),
            ("entrypoint", self.templates(|member| member.service.entrypoint.as_ref()).map(|words| array(&words))),
            (
                "commands",
                self.templates(|member| member.service.command.as_ref()).map(|words| format!("[{}]", array(&words))),
            ),
            ("ready", self.ready().and_then(filled)),
            ("start_timeout", timeout.map(|seconds| format!("\"{seconds}s\""))),
            ("after", filled(self.after.iter().map(|&role| all[role].name.clone()).collect())),
            ("start_in_order", self.starts_in_order.then(|| "true".into())),
            ("restart", first.restarts.then(|| "true".into())),
        ];
        let mut text = format!("\n[role.{}]\n", self.name);
        text.extend(keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?))));
        for (place, key) in ["env", "copy", "files"].into_iter().enumerate() {
            let table = |service: &'a Service| [&service.env, &service.mounts.copies, &service.mounts.files][place];
            if !table(first).is_empty() {
                text += &format!("\n[role.{}.{key}]\n", self.name);
            }
            for name in table(first).keys() {
                let value = quoted(&self.template(|member| table(member.service)[name].clone()));
                text += &format!("{} = {value}\n", if *name == plain(name) { name.clone() } else { quoted(name) });
            }
        }
        text
    }
}

fn group<'a>(project: &Project, services: &[&'a Service]) -> Result<Vec<Role<'a>>> {
    let (mut roles, mut nodes) = (Vec::<Role>::new(), BTreeSet::new());
    for service in services {
        let member = Member::new(project, service, services);
        for node in &member.nodes {
            ensure!(
                !node.is_empty() && nodes.insert(node.clone()),
                service.source.error(format!("its node cannot be named {node:?}"))
            );
        }
        ensure!(nodes.len() <= MOST_NODES, service.source.error(format!("there may be at most {MOST_NODES} nodes")));
        let is_alike = |role: &Role| member.seems_replica_of(&role.members[0]);
        if let Some(role) = roles.iter_mut().find(|role| is_alike(role) && role.members[0].shape() == member.shape()) {
            role.members.push(member);
            continue;
        }
        let is_twin =
            |role: &&Role| role.members[0].service.image == service.image && role.members[0].shape() == member.shape();
        if let Some(role) = roles.iter().find(|role| is_alike(role)).or(roles.iter().find(is_twin)) {
            let difference = if is_alike(role) { "other keys" } else { "a name that differs in more than a number" };
            let advice = "if they are replicas, make them one role, so that faults can aim at a minority";
            project.note(
                &service.source,
                format!("beside {} it has {difference}, and so a role of its own; {advice}", role.name),
            );
        }
        ensure!(
            roles.iter().all(|role| role.name != plain(&service.name)),
            service.source.error("its name is too like another service's")
        );
        roles.push(Role {
            name: plain(&service.name),
            members: vec![member],
            after: BTreeSet::new(),
            starts_in_order: false,
        });
    }
    for index in 0..roles.len() {
        let name = plain(stem(&roles[index].name));
        if roles[index].members.len() > 1 && !name.is_empty() && roles.iter().all(|role| role.name != name) {
            roles[index].name = name;
        }
    }
    Ok(roles)
}

fn waits_for(roles: &[Role], from: usize, to: usize) -> bool {
    let (mut seen, mut unvisited) = (BTreeSet::new(), vec![from]);
    while let Some(next) = unvisited.pop() {
        unvisited.extend(roles[next].after.iter().filter(|&&role| seen.insert(role)));
    }
    seen.contains(&to)
}

/// What a service waits for. To wait for a job, which is left out, is to wait for what the job does.
fn dependencies<'a>(service: &'a Service, jobs: &[&'a Service]) -> Vec<&'a Dependency> {
    let (mut all, mut seen, mut unvisited) = (Vec::new(), BTreeSet::new(), vec![service]);
    while let Some(next) = unvisited.pop() {
        all.extend(&next.dependencies);
        let is_awaited = |job: &&Service| next.dependencies.iter().any(|on| on.service == job.name);
        unvisited.extend(jobs.iter().copied().filter(|job| is_awaited(job) && seen.insert(&job.name)));
    }
    all
}

fn order<'a>(project: &Project, roles: &mut [Role<'a>], jobs: &[&'a Service]) {
    let places = |roles: &[Role], name: &str| {
        let within = |role: &Role| role.members.iter().position(|member| member.service.name == name);
        roles.iter().enumerate().find_map(|(index, role)| Some((index, within(role)?)))
    };
    for own in 0..roles.len() {
        for (position, service) in
            Vec::from_iter(roles[own].members.iter().map(|member| member.service)).into_iter().enumerate()
        {
            for dependency in dependencies(service, jobs) {
                match places(roles, &dependency.service) {
                    None => {}
                    // Replicas are seldom ready one by one, so only a wait for health keeps them from starting together.
                    Some((role, _)) if role == own && dependency.condition != Condition::Healthy => {}
                    Some((role, earlier)) if role == own && earlier < position => roles[own].starts_in_order = true,
                    Some((role, _)) if role == own || waits_for(roles, role, own) => {
                        project.note(&dependency.source, "not carried over, since the roles would wait for each other");
                    }
                    Some((role, _)) => _ = roles[own].after.insert(role),
                }
            }
        }
    }
}

fn note_shared_volumes(project: &Project, services: &[&Service]) {
    let uses = || services.iter().flat_map(|service| service.mounts.named.iter().map(move |named| (service, named)));
    for (_, (name, place)) in uses() {
        if uses().filter(|(_, (other, _))| other == name).map(|(service, _)| service.replicas).sum::<usize>() > 1 {
            project.note(place, format!("the volume {name} is not shared; each node has its own"));
        }
    }
}

pub fn write(project: &Project, services: &[Service]) -> Result<String> {
    let awaited = || services.iter().flat_map(|service| &service.dependencies);
    let is_job =
        |service: &&Service| awaited().any(|on| on.service == service.name && on.condition == Condition::Completed);
    let (jobs, servers): (Vec<&Service>, Vec<&Service>) = services.iter().partition(is_job);
    jobs.iter().for_each(|job| {
        project.note(&job.source, "left out, since it ends and a node must not; put its command in `setup`")
    });
    ensure!(!servers.is_empty(), services[0].source.error("every service waits for another to end"));
    for service in servers.iter().filter(|service| service.health_check.is_none() && service.ports.is_empty()) {
        let advice =
            "it has no health check and no port, so its image's are used; if it is a job that ends, move it to `setup`";
        project.note(&service.source, advice);
    }
    note_shared_volumes(project, &servers);
    let mut roles = group(project, &servers)?;
    order(project, &mut roles, &jobs);
    Ok(roles.iter().map(|role| role.text(&roles)).collect())
}
