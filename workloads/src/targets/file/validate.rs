//! Finds the mistakes in a target file before anything starts.

use super::spec::{LACKABLE, Line, Peer, RECONFIGURE, Spec};
use super::templates::{BUILT_IN, Templates};
use anyhow::{Context, Result, anyhow, ensure};
use checker::Builtin;
use nemesis::is_installed;
use std::collections::BTreeSet;
use std::path::{Component, Path};

/// Stands for the run's data folder, in which nothing exists yet.
pub const UNMADE_FOLDER: &str = "/data";

/// A file's own fault may have one of these names, and then stands in for the built-in one.
const REPLACEABLE: [&str; 3] = ["disk", "corrupt", "clock"];

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
}

/// What nodes on real hosts need is looked for there.
pub fn validate(spec: &Spec, is_remote: bool) -> Result<()> {
    let peers = spec.peers(Path::new(UNMADE_FOLDER), false);
    check_names(spec, &peers)?;
    check_limits(spec)?;
    let templates = Templates::new(spec, &peers);
    for (needed, package) in &spec.requires {
        let needed = templates.render(needed).context("in requires")?;
        ensure!(is_remote || is_installed(&needed), "{needed} is missing: install the package {package}");
    }
    spec.conditions.iter().try_for_each(|template| templates.render(template).map(drop)).context("in conditions")?;
    check_workloads(spec, templates)?;
    peers.iter().try_for_each(|node| check_node(spec, templates, node, is_remote))
}

fn check_names(spec: &Spec, peers: &[Peer]) -> Result<()> {
    ensure!(!spec.nodes.is_empty() && peers.len() <= 64, "there must be from 1 to 64 nodes");
    let mut names = BTreeSet::new();
    for Peer { name, .. } in peers {
        ensure!(is_plain_name(name), "the node name {name:?} may hold only letters, digits, - and _");
        ensure!(names.insert(name), "the node {name} is named twice");
    }
    let built_in = nemesis::builtin_faults();
    for name in spec.faults.keys() {
        let mut taken = built_in.iter().map(|fault| fault.name()).chain(nemesis::RECONFIGURATION).chain([
            "all",
            "none",
            RECONFIGURE,
        ]);
        let is_free = REPLACEABLE.contains(&&**name) || !taken.any(|known| known == name);
        ensure!(is_plain_name(name) && is_free, "faults.{name} needs another name");
    }
    let lackable = LACKABLE.map(|(fault, _)| fault);
    for name in &spec.lacks {
        ensure!(lackable.contains(&&**name), "lacks may name only {}, and not {name:?}", lackable.join(", "));
    }
    for name in spec.variables.keys() {
        ensure!(
            is_plain_name(name) && !name.contains('-'),
            "the variable {name:?} may hold only letters, digits and _"
        );
        ensure!(
            !BUILT_IN.contains(&&**name),
            "the variable {name} needs another name, since templates already have one of that name"
        );
    }
    Ok(())
}

fn check_limits(spec: &Spec) -> Result<()> {
    ensure!(spec.stretch.is_none_or(|factor| (0.1..=100.0).contains(&factor)), "stretch must be from 0.1 to 100");
    ensure!(
        (0.0..1.0).contains(&spec.max_clock_drift),
        "max_clock_drift must be at least 0 and less than 1, as 0.01 is for 1%"
    );
    ensure!(!spec.commands.is_empty(), "commands is empty");
    let of_checkers = spec.own_workloads.values().map(|workload| workload.timeout);
    for time in [spec.start_timeout, spec.client.timeout].into_iter().chain(of_checkers).flatten() {
        ensure!(!time.is_zero() && time.as_secs() <= 3600, "a timeout must be above 0 and at most an hour");
    }
    Ok(())
}

fn check_workloads(spec: &Spec, templates: Templates) -> Result<()> {
    for (name, workload) in &spec.own_workloads {
        let key = format!("workload.{name}");
        ensure!(is_plain_name(name), "{key} needs a name of letters, digits, - and _");
        ensure!(workload.model.is_some() || workload.check.is_some(), "{key} needs a model or a check command");
        if let Some(model) = &workload.model {
            model.parse::<Builtin>().map_err(|models| anyhow!("{key} has the model {model:?}, and {models}"))?;
        }
        check_line(&format!("{key}.generate"), &workload.generate, templates)?;
        workload.check.iter().try_for_each(|line| check_line(&format!("{key}.check"), line, templates))?;
    }
    Ok(())
}

fn check_node<'a>(spec: &Spec, templates: Templates<'a>, node: &'a Peer, is_remote: bool) -> Result<()> {
    let check_on_host = |key: &str, line: &Line, templates: Templates| match is_remote {
        true => program_of(key, line, templates).map(drop),
        false => check_line(key, line, templates),
    };
    let down = templates.of_node(node, None);
    let running = templates.of_node(node, Some(1));
    let check_question = |key: &str, line: &Line| match running.names_pid(line) {
        true => check_on_host(key, line, running),
        false => check_line(key, line, running),
    };
    check_question("ready", &spec.ready)?;
    check_line("client.command", &spec.client.command, running)?;
    ensure!(
        !(is_remote && running.names_pid(&spec.client.command)),
        "client.command cannot use pid with real hosts, since clients run on this machine and the process is on another"
    );
    spec.commands.iter().try_for_each(|line| check_on_host("commands", line, down))?;
    spec.version.iter().try_for_each(|line| check_on_host("version", line, running))?;
    for (key, line) in [("leader", &spec.leader), (RECONFIGURE, &spec.reconfigure)] {
        line.iter().try_for_each(|line| check_question(key, line))?;
    }
    if let Some(member) = &spec.member {
        check_line("member.remove", &member.remove, down.via(node))?;
        check_line("member.add", &member.add, down.via(node))?;
    }
    for (name, fault) in &spec.faults {
        check_on_host(&format!("faults.{name}.start"), &fault.start, running)?;
        fault.heal.iter().try_for_each(|line| check_on_host(&format!("faults.{name}.heal"), line, running))?;
    }
    for (path, template) in &spec.files {
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_inside, "the file {} is outside the node's folder", path.display());
        down.render(template).with_context(|| format!("in the file {}", path.display()))?;
    }
    Ok(())
}

fn program_of(key: &str, line: &Line, templates: Templates) -> Result<String> {
    let words = templates.words(line).with_context(|| format!("in {key}"))?;
    words.into_iter().next().with_context(|| format!("{key} is empty"))
}

fn check_line(key: &str, line: &Line, templates: Templates) -> Result<()> {
    let program = &program_of(key, line, templates)?;
    ensure!(
        is_installed(program) || Path::new(program).starts_with(UNMADE_FOLDER),
        "{key} runs {program}, which is not installed; a file beside this one is {{{{ here }}}}/NAME"
    );
    Ok(())
}
