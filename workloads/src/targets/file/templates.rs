//! Fills in the templates of a target file.

use super::spec::{Line, Peer, Spec};
use crate::support::own_program;
use anyhow::{Result, anyhow};
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value, context};
use nemesis::Remote;

pub const BUILT_IN: [&str; 11] =
    ["name", "number", "address", "folder", "observer", "rejoining", "peers", "via", "pid", "here", "shardquake"];

/// What a template may name.
#[derive(Clone, Copy)]
pub struct Templates<'a> {
    spec: &'a Spec,
    peers: &'a [Peer],
    node: Option<&'a Peer>,
    /// It can be tested for, but not printed, while the node has no process.
    pid: Option<u32>,
    /// The node through which another is removed or added.
    via: Option<&'a Peer>,
    /// The real host on which the command runs, which has its own copies of files.
    remote: Option<&'a Remote>,
}

impl<'a> Templates<'a> {
    pub fn new(spec: &'a Spec, peers: &'a [Peer]) -> Self {
        Templates { spec, peers, node: None, pid: None, via: None, remote: None }
    }

    pub fn of_node(self, node: &'a Peer, pid: Option<u32>) -> Self {
        Templates { node: Some(node), pid, ..self }
    }

    pub fn via(self, via: &'a Peer) -> Self {
        Templates { via: Some(via), ..self }
    }

    pub fn on(self, remote: Option<&'a Remote>) -> Self {
        Templates { remote, ..self }
    }

    pub fn render(&self, template: &str) -> Result<String> {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_keep_trailing_newline(true);
        let typed =
            |(name, text): (&String, &String)| (Value::from_serialize(&self.spec.variables[name]), text.clone());
        let floats: Vec<(Value, String)> = self.spec.typed_floats.iter().map(typed).collect();
        environment.set_formatter(move |output, state, value| {
            match floats.iter().find(|(float, _)| value.is_number() && !value.is_integer() && float == value) {
                Some((_, typed)) => Ok(output.write_str(typed)?),
                None if value.is_none() => Err(ErrorKind::UndefinedError.into()),
                None => minijinja::escape_formatter(output, state, value),
            }
        });
        let variables = context! {
            peers => self.peers,
            pid => self.pid,
            via => self.via,
            shardquake => self.remote.map_or_else(own_program::path_for_hosts, |remote| Ok(remote.own_program().into()))?,
            here => self.remote.map_or_else(|| self.spec.here.clone(), Remote::uploads),
            ..minijinja::value::merge_maps([Value::from_serialize(&self.spec.variables), self.node.map_or(context! {}, Value::from_serialize)])
        };
        environment.render_str(template, variables).map_err(|error| {
            let line = template.lines().nth(error.line().unwrap_or(1) - 1).unwrap_or(template);
            anyhow!("{error} in {line:?}; the variables here are {}", self.names().join(", "))
        })
    }

    fn names(&self) -> Vec<&str> {
        let is_defined = |name: &&str| match *name {
            "via" => self.via.is_some(),
            "pid" => self.pid.is_some(),
            "peers" | "here" | "shardquake" => true,
            _ => self.node.is_some(),
        };
        BUILT_IN.into_iter().filter(is_defined).chain(self.spec.variables.keys().map(String::as_str)).collect()
    }

    /// Whether the node's process id is among the words, which then make sense only on the node's machine.
    pub fn names_pid(&self, line: &Line) -> bool {
        let with = |pid| Templates { pid: Some(pid), ..*self }.words(line).ok();
        with(1) != with(2)
    }

    /// All of a node's commands as one.
    pub fn node_command(&self) -> Result<Vec<String>> {
        let mut lines = self.spec.commands.iter().map(|line| self.words(line)).collect::<Result<Vec<_>>>()?;
        Ok(match lines.len() {
            1 => lines.remove(0),
            _ => vec![self.render("{{ shardquake }}")?, "together".into(), serde_json::to_string(&lines)?],
        })
    }

    pub fn words(&self, line: &Line) -> Result<Vec<String>> {
        line.iter().map(|word| self.render(word)).collect()
    }
}
