//! Finds the mistakes in a target file before anything starts.

use super::http::check::Check;
use super::http::language::Language;
use super::logs;
use super::origin::{Origin, Place};
use super::spec::{Answerer, Client, Line, Peer, Question, RECONFIGURE, Role, Spec};
use super::templates::{BUILT_IN, Templates};
use super::variables::Variables;
use crate::workloads;
use anyhow::{Result, ensure};
use checker::Builtin;
use nemesis::is_installed;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};
use std::time::Duration;

/// Stands for the run's data folder, in which nothing exists yet.
pub const UNMADE_FOLDER: &str = "/data";

const MOST_NODES: usize = 64;

/// A file's own fault may have one of these names, and then stands in for the built-in one.
pub const REPLACEABLE: [&str; 4] = ["disk", "corrupt", "clock", "upgrade"];

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
}

/// What nodes on real hosts need is looked for there.
pub fn validate(spec: &Spec, is_remote: bool) -> Result<()> {
    check_nodes(spec)?;
    check_variables(&spec.variables, &spec.origin)?;
    check_timeout(spec.at("setup_timeout"), spec.setup_timeout)?;
    let leases = Duration::from_millis(1)..=Duration::from_secs(600);
    ensure!(leases.contains(&spec.lock.lease), "{}: it must be from 1 ms to 10 minutes", spec.at("lock.lease"));
    for role in spec.descriptions() {
        check_variables(&role.variables, &role.origin)?;
        check_fault_names(spec, role)?;
        check_limits(role)?;
        check_order(spec, role)?;
    }
    check_heals(spec)?;
    check_operations(spec)?;
    let has_client = spec.roles.iter().any(|role| role.client.is_some());
    ensure!(has_client, "{}: there is no `client`; at least one role needs one", spec.roles[0].at("client"));
    let peers = spec.peers(Path::new(UNMADE_FOLDER), false);
    let templates = Templates::new(spec, &peers);
    spec.conditions.iter().try_for_each(|template| templates.render_at(&spec.at("conditions"), template).map(drop))?;
    for is_set_up in [false, true] {
        peers.iter().for_each(|node| node.set_up.set(is_set_up));
        for node in peers.iter().flat_map(|node| spec.in_each_version(node)) {
            check_node(spec.role(&node), templates, &node, is_remote)?;
        }
    }
    check_workloads(spec, templates)?;
    check_setup(&spec.origin, &spec.setup, templates.of_node(spec.front(&peers), Some(1)), is_remote)
}

fn check_nodes(spec: &Spec) -> Result<()> {
    let mut names = BTreeSet::new();
    for role in &spec.roles {
        ensure!(is_plain_name(&role.name), "{}: a role's name may hold only letters, digits, - and _", role.at(""));
        let members = role.members();
        let has_voter = members.iter().any(|(_, is_observer)| !is_observer);
        let is_in_range = has_voter && names.len() + members.len() <= MOST_NODES;
        ensure!(is_in_range, "{}: there must be from 1 to {MOST_NODES} nodes", role.at("nodes"));
        for (name, is_observer) in members {
            let place = role.at(if is_observer { "observers" } else { "nodes" });
            ensure!(is_plain_name(&name), "{place}: the node name {name:?} may hold only letters, digits, - and _");
            ensure!(names.insert(name.clone()), "{place}: the node {name} is named twice");
        }
    }
    Ok(())
}

fn check_fault_names(spec: &Spec, role: &Role) -> Result<()> {
    let built_in = nemesis::builtin_faults();
    for name in role.faults.keys() {
        let mut taken = built_in.iter().map(|fault| fault.name()).chain(nemesis::RECONFIGURATION).chain([
            "all",
            "none",
            RECONFIGURE,
        ]);
        let is_free = REPLACEABLE.contains(&&**name) || !taken.any(|known| known == name);
        ensure!(is_plain_name(name) && is_free, "{}: the fault needs another name", role.at(&format!("faults.{name}")));
    }
    let own = spec.roles.iter().flat_map(|role| role.faults.keys()).map(String::as_str);
    let known = Vec::from_iter(BTreeSet::from_iter(built_in.iter().map(|fault| fault.name()).chain(own)));
    for (key, names) in [("lacks", &role.lacks[..]), ("nemesis", role.nemesis.as_deref().unwrap_or_default())] {
        for (index, name) in names.iter().enumerate() {
            let place = role.at(&format!("{key}.{index}"));
            ensure!(known.contains(&&**name), "{place}: it may name only {}, and not {name:?}", known.join(", "));
        }
    }
    Ok(())
}

/// Faults of one name are one fault, which either lasts until it is healed or does not.
fn check_heals(spec: &Spec) -> Result<()> {
    let mut heals = BTreeMap::new();
    for role in &spec.roles {
        for (name, fault) in &role.faults {
            let is_alike = *heals.entry(name).or_insert(fault.heal.is_some()) == fault.heal.is_some();
            ensure!(is_alike, "{}: it needs a `heal` in every role or in none", role.at(&format!("faults.{name}")));
        }
    }
    Ok(())
}

/// A workload leaves out an operation that has no request, so a misspelt one would go untested in a valid run.
fn check_operations(spec: &Spec) -> Result<()> {
    let built_in = workloads::builtin();
    let is_built_in = |name: &String| built_in.iter().any(|workload| workload.name() == name);
    if !spec.own_workloads.is_empty() || !spec.workloads.iter().all(is_built_in) {
        return Ok(());
    }
    // The accounts of `bank` are opened before the load, so that is not among its functions.
    let known = BTreeSet::from_iter(built_in.iter().flat_map(|workload| workload.functions()).chain(["open".into()]));
    let is_listed = |name: &str| spec.workloads.is_empty() || spec.workloads.iter().any(|listed| listed == name);
    let listed = built_in.iter().filter(|workload| is_listed(workload.name()));
    let used = BTreeSet::from_iter(listed.flat_map(|workload| workload.functions()));
    for role in &spec.roles {
        let Some(http) = role.client.as_ref().and_then(|client| client.http.as_ref()) else { continue };
        let missing = Vec::from_iter(used.iter().filter(|f| !http.operations.contains_key(*f)).cloned());
        if let Some(f) = http.operations.keys().find(|f| !missing.is_empty() && !known.contains(*f)) {
            let place = role.at(&format!("client.http.{f}"));
            return Err(place.error(format!("no workload has this operation; it may mean {}", missing.join(" or "))));
        }
    }
    Ok(())
}

fn check_variables(variables: &Variables, origin: &Origin) -> Result<()> {
    for name in variables.values.keys() {
        let place = origin.at(&format!("variables.{name}"));
        ensure!(
            is_plain_name(name) && !name.contains('-'),
            "{place}: the variable {name:?} may hold only letters, digits and _"
        );
        ensure!(
            !BUILT_IN.contains(&&**name),
            "{place}: the variable {name} needs another name, since templates already have one of that name"
        );
    }
    Ok(())
}

fn check_limits(role: &Role) -> Result<()> {
    let is_in_range = role.stretch.is_none_or(|factor| (0.1..=100.0).contains(&factor));
    ensure!(is_in_range, "{}: it must be from 0.1 to 100", role.at("stretch"));
    ensure!(
        (0.0..1.0).contains(&role.max_clock_drift),
        "{}: it must be at least 0 and less than 1, as 0.01 is for 1%",
        role.at("max_clock_drift")
    );
    ensure!(!role.commands.is_empty(), "{}: there must be a command in `commands`, or an `image`", role.at("commands"));
    ensure!(!role.ready.is_missing(), "{}: there must be a command in `ready`", role.at("ready"));
    check_timeout(role.at("start_timeout"), role.start_timeout)?;
    check_timeout(role.at("setup_timeout"), role.setup_timeout)?;
    check_timeout(role.at("client.timeout"), role.client.as_ref().and_then(|client| client.timeout))
}

fn check_timeout(place: Place, timeout: Option<Duration>) -> Result<()> {
    let is_in_range = timeout.is_none_or(|time| !time.is_zero() && time.as_secs() <= 3600);
    ensure!(is_in_range, "{place}: a timeout must be above 0 and at most an hour");
    Ok(())
}

/// Every role that this one waits for exists, and none of them waits for this one.
fn check_order(spec: &Spec, role: &Role) -> Result<()> {
    let place = role.at("after");
    let named = |name: &String| spec.roles.iter().find(|role| role.name == *name);
    if let Some(name) = role.after.iter().find(|name| named(name).is_none()) {
        let names: Vec<&str> = spec.roles.iter().map(|role| &*role.name).collect();
        return Err(place.error(format!("there is no role {name:?}; the roles are {}", names.join(", "))));
    }
    ensure!(!spec.awaited(role).contains(&role.name), "{place}: the role {} would wait for itself", role.name);
    Ok(())
}

fn check_workloads(spec: &Spec, templates: Templates) -> Result<()> {
    for (name, workload) in &spec.own_workloads {
        let at = |key: &str| spec.at(&format!("workload.{name}.{key}"));
        ensure!(is_plain_name(name), "{}: it needs a name of letters, digits, - and _", at(""));
        ensure!(
            workload.model.is_some() || workload.check.is_some(),
            "{}: it needs a model or a check command",
            at("")
        );
        if let Some(model) = &workload.model {
            model.parse::<Builtin>().map_err(|models| at("model").error(format!("it is {model:?}, and {models}")))?;
        }
        check_timeout(at("timeout"), workload.timeout)?;
        check_line(at("generate"), &workload.generate, templates)?;
        workload.check.iter().try_for_each(|line| check_line(at("check"), line, templates))?;
    }
    Ok(())
}

fn check_setup(origin: &Origin, lines: &[Line], templates: Templates, is_remote: bool) -> Result<()> {
    for (index, line) in lines.iter().enumerate() {
        check_local(origin.at(&format!("setup.{index}")), line, templates, is_remote)?;
    }
    Ok(())
}

fn check_node<'a>(role: &Role, templates: Templates<'a>, node: &'a Peer, is_remote: bool) -> Result<()> {
    let check_on_host = |key: &str, line: &Line, templates: Templates| match is_remote {
        true => templates.words_at(&role.at(key), line).map(drop),
        false => check_line(role.at(key), line, templates),
    };
    let down = templates.of_node(node, None);
    let running = templates.of_node(node, Some(1));
    let check_question = |key: &str, line: &Line| match running.names_pid(line) {
        true => check_on_host(key, line, running),
        false => check_line(role.at(key), line, running),
    };
    for (needed, package) in &role.requires {
        let place = role.at(&format!("requires.{needed}"));
        let needed = down.render_at(&place, needed)?;
        ensure!(is_remote || is_installed(&needed), "{place}: {needed} is missing: install the package {package}");
    }
    role.client.iter().try_for_each(|client| check_client(role, client, running, is_remote))?;
    for (key, question) in [("ready", &role.ready)].into_iter().chain(role.leader.iter().map(|own| ("leader", own))) {
        match question {
            Question::Command(line) => check_question(key, line)?,
            Question::Standing(answerer) => check_answerer(role, key, answerer, running, is_remote)?,
        }
    }
    logs::patterns(role)?;
    for (index, template) in role.aliases.iter().enumerate() {
        let place = role.at(&format!("aliases.{index}"));
        let alias = down.render_at(&place, template)?;
        ensure!(alias.len() <= 253 && alias.split('.').all(is_plain_name), "{place}: {alias:?} is no host's name");
    }
    for (index, line) in role.commands.iter().enumerate().filter(|_| role.image.is_none()) {
        check_on_host(&format!("commands.{index}"), line, down)?;
    }
    for (name, template) in &role.env {
        let place = role.at(&format!("env.{name}"));
        ensure!(!name.is_empty() && !name.contains(['=', '\0']), "{place}: no environment variable can have this name");
        ensure!(!down.render_at(&place, template)?.contains('\0'), "{place}: its value cannot hold a zero byte");
    }
    if node.index == 0 && node.version.get() == 0 {
        check_setup(&role.origin, &role.setup, running, is_remote)?;
    }
    role.version.iter().try_for_each(|line| check_on_host("version", line, running))?;
    role.reconfigure.iter().try_for_each(|line| check_question(RECONFIGURE, line))?;
    if let Some(member) = &role.member {
        check_line(role.at("member.remove"), &member.remove, down.via(node))?;
        check_line(role.at("member.add"), &member.add, down.via(node))?;
    }
    for (name, fault) in &role.faults {
        check_on_host(&format!("faults.{name}.start"), &fault.start, running)?;
        fault.heal.iter().try_for_each(|line| check_on_host(&format!("faults.{name}.heal"), line, running))?;
    }
    for (path, template) in &role.files {
        let place = role.at(&format!("files.{}", path.display()));
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_inside || role.image.is_some(), "{place}: the file is outside the node's folder");
        down.render_at(&place, template)?;
    }
    Ok(())
}

fn check_client_line(place: Place, line: &Line, templates: Templates, is_remote: bool) -> Result<()> {
    let program = &templates.words_at(&place, line)?[0];
    let is_out_of_reach = templates.image_has(program) && !is_installed(program);
    ensure!(!is_out_of_reach, "{place}: a client runs on this machine, and {program} is only in the image");
    check_local(place, line, templates, is_remote)
}

fn check_client(role: &Role, client: &Client, templates: Templates, is_remote: bool) -> Result<()> {
    client
        .command
        .iter()
        .try_for_each(|line| check_client_line(role.at("client.command"), line, templates, is_remote))?;
    if let Some(http) = &client.http {
        let check = Check { language: Language::new(&templates.scope()?), is_remote };
        check.client(http, |key| role.at(&format!("client.http.{key}")))?;
    }
    templates.client_command(client).map(drop).map_err(|error| role.at("client").error(error))
}

fn check_answerer(role: &Role, key: &str, answerer: &Answerer, templates: Templates, is_remote: bool) -> Result<()> {
    match answerer {
        Answerer::Client(line) => check_client_line(role.at(&format!("{key}.client")), line, templates, is_remote)?,
        Answerer::Http(steps) => {
            let url = role.client.as_ref().and_then(|client| client.http.as_ref()).map_or("", |http| &http.url);
            let check = Check { language: Language::new(&templates.scope()?), is_remote };
            check.steps(steps, url, |part| role.at(&format!("{key}.http.{part}")))?;
        }
    }
    templates.answerer_command(answerer, key).map(drop).map_err(|error| role.at(key).error(error))
}

/// For a command that runs on this machine, wherever the nodes are.
fn check_local(place: Place, line: &Line, templates: Templates, is_remote: bool) -> Result<()> {
    ensure!(
        !(is_remote && templates.names_pid(line)),
        "{place}: it cannot use pid with real hosts, since it runs on this machine and the process is on another"
    );
    check_line(place, line, templates)
}

fn check_line(place: Place, line: &Line, templates: Templates) -> Result<()> {
    let program = &templates.words_at(&place, line)?[0];
    ensure!(
        is_installed(program) || templates.image_has(program) || Path::new(program).starts_with(UNMADE_FOLDER),
        "{place}: it runs {program}, which is not installed; a file beside this one is {{{{ here }}}}/NAME"
    );
    Ok(())
}
