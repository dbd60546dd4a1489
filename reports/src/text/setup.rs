//! The system under test in words, with its secrets hidden.

use crate::Setup;
use crate::analysis::secrets::Secrets;
use itertools::Itertools;

/// The nodes of a role are started much alike, so only its first few are spelled out.
const MOST_NODES: usize = 3;

#[derive(Default)]
pub struct Described {
    pub versions: Vec<String>,
    /// The variables, the commands and the environments.
    pub details: Vec<String>,
}

pub fn described(setup: &Setup, secrets: &Secrets) -> Described {
    let mut all = Described::default();
    for role in &setup.roles {
        let of_role = if setup.roles.len() > 1 { format!("{}: ", role.name) } else { String::new() };
        let image = role.image.iter().map(|image| format!("the image {image}"));
        all.versions
            .extend(role.version.iter().cloned().chain(image).map(|text| secrets.hide(&format!("{of_role}{text}"))));
        let variables =
            role.variables.iter().map(|(name, value)| format!("{name}={}", secrets.hide_in_variable(name, value)));
        all.details
            .extend((!role.variables.is_empty()).then(|| format!("{of_role}variables: {}", { variables }.join(" "))));
        for node in role.nodes.iter().take(MOST_NODES) {
            let name = &node.name;
            all.details
                .extend(node.commands.iter().map(|line| format!("{name} runs: {}", secrets.hide_in_command(line))));
            let mut env =
                node.env.iter().map(|(name, value)| format!("{name}={}", Secrets::hide_in_environment(value)));
            all.details
                .extend((!node.env.is_empty()).then(|| format!("{name} has the environment: {}", env.join(" "))));
        }
        let client = role.nodes.iter().find_map(|node| Some((&node.name, node.client.as_ref()?)));
        all.details
            .extend(client.map(|(name, line)| format!("a client of {name} runs: {}", secrets.hide_in_command(line))));
    }
    all
}
