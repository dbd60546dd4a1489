//! Settles which faults may hit which of a target's roles.

use super::options::CommonOptions;
use anyhow::{Result, ensure};
use nemesis::{Ability, Fault, Role, ScheduledStep};
use std::sync::Arc;

/// One entry of `--aim` or `--spare`.
struct Entry<'a> {
    /// `None` stands for every fault.
    fault: Option<&'a str>,
    role: &'a str,
}

fn entries<'a>(flag: &str, texts: &'a [String], roles: &[Role], faults: &[Arc<dyn Fault>]) -> Result<Vec<Entry<'a>>> {
    let entry = |text: &'a String| {
        let text = text.trim();
        let (fault, role) = text.split_once(':').map_or((None, text), |(fault, role)| (Some(fault), role));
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
    Ok(())
}

/// A saved plan may not hit a role that its fault is kept off.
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
