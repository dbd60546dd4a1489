//! Settles which faults may hit which of a target's roles, and says afterwards which they have missed.

use super::options::CommonOptions;
use anyhow::{Result, ensure};
use checker::events::{DoubtKind, Notice};
use nemesis::{Ability, Fault, Role, Scene, ScheduledStep};
use std::sync::Arc;

/// One entry of `--aim` or `--spare`.
struct Entry<'a> {
    /// `None` stands for every fault.
    fault: Option<&'a str>,
    role: &'a str,
}

impl Entry<'_> {
    fn parse(text: &str) -> Entry<'_> {
        let text = text.trim();
        let (fault, role) = text.split_once(':').map_or((None, text), |(fault, role)| (Some(fault), role));
        Entry { fault, role }
    }
}

fn entries<'a>(flag: &str, texts: &'a [String], roles: &[Role], faults: &[Arc<dyn Fault>]) -> Result<Vec<Entry<'a>>> {
    let entry = |text: &'a String| {
        let Entry { fault, role } = Entry::parse(text);
        ensure!(!roles.is_empty(), "{flag} is for the roles of a target file, and this target has none");
        ensure!(roles.iter().any(|known| known.name == role), "{flag} {text}: {}", no_such_role(role, roles));
        let names: Vec<&str> = faults.iter().map(|fault| fault.name()).collect();
        ensure!(fault.is_none_or(|fault| names.contains(&fault)), "{flag} {text}: the faults are {}", names.join(", "));
        Ok(Entry { fault, role })
    };
    texts.iter().map(entry).collect()
}

fn no_such_role(name: &str, roles: &[Role]) -> String {
    let names: Vec<&str> = roles.iter().map(|role| &*role.name).collect();
    format!(
        "there is no role {name:?}; the roles are {}",
        if names.is_empty() { "none".into() } else { names.join(", ") }
    )
}

/// Keeps each fault off the roles that lack what it needs, and off those that the flags leave out.
pub fn apply(options: &CommonOptions, roles: &mut [Role], faults: &[Arc<dyn Fault>]) -> Result<()> {
    let aims = entries("--aim", &options.aim, roles, faults)?;
    let spares = entries("--spare", &options.spare, roles, faults)?;
    for fault in faults {
        let name = Some(fault.name());
        // An aim that names the fault takes the place of those that name none.
        let scope = name.filter(|_| aims.iter().any(|aim| aim.fault == name));
        let targets: Vec<&str> = aims.iter().filter(|aim| aim.fault == scope).map(|aim| aim.role).collect();
        for role in roles.iter_mut() {
            let is_aimed_at = targets.is_empty() || targets.contains(&&*role.name);
            let is_spared = spares.iter().any(|spare| spare.role == role.name && spare.fault.or(name) == name);
            if !is_aimed_at || is_spared || Ability::refusal(fault.needs(), &role.abilities).is_some() {
                role.spared.push(fault.name().into());
            }
        }
    }
    for Entry { fault, role: name } in aims {
        let Some(fault) = fault else { continue };
        let is_taken = roles.iter().any(|role| role.name == name && role.takes(fault));
        ensure!(is_taken, "--aim {fault}:{name}: the {fault} fault is kept off the role {name}");
    }
    Ok(())
}

/// What the `planned` faults have left untried. A role or a version that was asked for by name makes the run unknown.
pub fn misses(options: &CommonOptions, planned: &[String], scene: &Scene) -> Vec<Notice> {
    let doubt = |lack: String| Notice::Doubt {
        explanation: format!("{lack}; a longer --time-limit gives it more turns"),
        kind: DoubtKind::FaultUntested,
    };
    let mut notices = Vec::new();
    for role in scene.roles {
        let name = &role.name;
        let aims = Vec::from_iter(options.aim.iter().map(|text| Entry::parse(text)).filter(|aim| aim.role == name));
        let taken = Vec::from_iter(planned.iter().map(String::as_str).filter(|fault| role.takes(fault)));
        for fault in aims.iter().filter_map(|aim| aim.fault) {
            if !taken.contains(&fault) {
                let explanation =
                    format!("--aim {fault}:{name} did nothing, since {fault} is not among the run's faults");
                notices.push(Notice::Remark { explanation });
            } else if !scene.has_hit(fault, role) {
                notices.push(doubt(format!("the {fault} fault was aimed at the role {name}, and never hit it")));
            }
        }
        if scene.roles.len() > 1 && !taken.is_empty() && !taken.iter().any(|fault| scene.has_hit(fault, role)) {
            let explanation = format!("no fault hit the role {name}");
            let was_aimed_at = aims.iter().any(|aim| aim.fault.is_none());
            notices.push(if was_aimed_at { doubt(explanation) } else { Notice::Remark { explanation } });
        }
        let is_upgraded = taken.contains(&"upgrade");
        if let Some(version) = scene.version_not_reached(role).filter(|_| is_upgraded) {
            notices.push(doubt(format!("no node of the role {name} was upgraded to {version}")));
        }
    }
    notices
}

/// A saved plan, or a fault on a cluster that is up, may not hit a role that its fault is kept off.
pub fn check_step(step: &ScheduledStep, roles: &[Role]) -> Result<()> {
    if let Some(name) = &step.role {
        ensure!(roles.iter().any(|role| role.name == *name), "{}", no_such_role(name, roles));
    }
    let is_hit = |role: &&Role| match &step.node {
        Some(node) => role.nodes.contains(node),
        None => step.role.as_ref() == Some(&role.name),
    };
    for role in roles.iter().filter(is_hit) {
        ensure!(role.takes(&step.fault), "the {} fault is kept off the role {}", step.fault, role.name);
    }
    Ok(())
}
