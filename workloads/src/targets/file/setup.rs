//! Says how a target file's cluster was started, for the run folder.

use super::command::Coprocess;
use super::running::Running;
use super::spec::{Peer, Role};
use crate::support::terminal::shell_line;
use futures_util::future::join_all;
use reports::{NodeSetup, RoleSetup, Setup};
use std::process::Stdio;
use std::time::Duration;

const VERSION_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_VERSION: u64 = 200;

fn line(words: &[String]) -> String {
    shell_line(words.iter().map(String::as_str))
}

impl Running {
    /// What cannot be found out is left out, since no verdict rests on it.
    pub async fn describe(&self) -> Setup {
        let roles = join_all(self.roles().map(|(group, role)| self.describe_role(group, role))).await;
        Setup { target_file: self.spec.contents.clone(), roles }
    }

    async fn describe_role(&self, group: u32, role: &Role) -> RoleSetup {
        let variables = role.variables.values.iter().map(|(name, value)| {
            let typed = role.variables.typed_floats.get(name).map(String::as_str).or(value.as_str());
            (name.clone(), typed.map_or_else(|| value.to_string(), String::from))
        });
        RoleSetup {
            name: role.name.clone(),
            version: self.version(group, role).await,
            image: role.fetched.as_ref().map(|fetched| format!("{} ({})", fetched.name, fetched.image.id())),
            variables: variables.collect(),
            nodes: self.nodes_of(group).map(|node| self.describe_node(node, role)).collect(),
        }
    }

    fn describe_node(&self, node: &Peer, role: &Role) -> NodeSetup {
        let templates = self.templates_on_machine(node);
        let client = role.client.as_ref().and_then(|client| self.templates(node).words(client.command.as_ref()?).ok());
        NodeSetup {
            name: node.name.clone(),
            commands: templates.node_lines(role).unwrap_or_default().iter().map(|words| line(words)).collect(),
            env: role
                .env
                .iter()
                .filter_map(|(name, text)| Some((name.clone(), templates.render(text).ok()?)))
                .collect(),
            client: client.as_deref().map(line),
        }
    }

    /// For a node on a real host, the command would tell of the program on this machine.
    async fn version(&self, group: u32, role: &Role) -> Option<String> {
        let node = self.nodes_of(group).next().filter(|node| self.machine(node).remote().is_none())?;
        let words = self.templates(node).words(role.version.as_ref()?).ok()?;
        let mut process = Coprocess::start(self.command_about(&words, node), Stdio::null()).ok()?;
        let first = tokio::time::timeout(VERSION_TIMEOUT, process.receive(LONGEST_VERSION)).await.ok()??;
        Some(String::from_utf8_lossy(&first).trim().to_owned()).filter(|version| !version.is_empty())
    }
}
