//! Fills in the templates of a target file.

use super::http::spec::Http;
use super::origin::Place;
use super::spec::{Answerer, Client, Line, Peer, Role, Spec};
use super::variables::Variables;
use crate::support::own_program;
use anyhow::Result;
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value, context};
use nemesis::Remote;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

pub const BUILT_IN: [&str; 11] =
    ["name", "number", "address", "folder", "observer", "rejoining", "peers", "via", "pid", "here", "shardquake"];

/// These are built in too, but a file's own variable of the same name wins.
const OVERRIDABLE: [&str; 5] = ["role", "roles", "index", "set_up", "version"];

/// Linux allows one argument of a command 128 KiB.
const MOST_HTTP_BYTES: usize = 100 << 10;

/// A mistake in a template.
#[derive(Debug)]
struct Mistake {
    explanation: String,
    /// The line of the template that has it.
    line: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.explanation)
    }
}

/// What a node's templates may name, in a form that can go to another process.
#[derive(Serialize, Deserialize)]
pub struct Scope {
    pub variables: serde_json::Value,
    pub floats: Vec<(f64, String)>,
}

/// Each of `floats` is printed as its text.
pub fn environment(floats: Vec<(f64, String)>) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_keep_trailing_newline(true);
    environment.set_formatter(move |output, state, value| {
        let is_float = value.is_number() && !value.is_integer();
        match floats.iter().find(|(float, _)| is_float && Value::from(*float) == *value) {
            Some((_, typed)) => Ok(output.write_str(typed)?),
            None if value.is_none() => Err(ErrorKind::UndefinedError.into()),
            None => minijinja::escape_formatter(output, state, value),
        }
    });
    environment
}

/// A template that gives this very text.
pub fn literal(text: &str) -> String {
    let has_markup = ["{{", "{%", "{#"].iter().any(|markup| text.contains(markup));
    if has_markup { format!("{{{{ {} }}}}", serde_json::json!(text)) } else { text.into() }
}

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

    fn variables(&self) -> &'a Variables {
        self.node.map_or(&self.spec.variables, |node| &self.spec.role(node).variables)
    }

    fn version(&self) -> Option<&'a str> {
        Some(&self.spec.role(self.node?).listed.as_ref()?.name)
    }

    fn values(&self) -> Result<Value> {
        let mut roles = BTreeMap::<&str, Vec<&Peer>>::new();
        self.peers.iter().for_each(|peer| roles.entry(&peer.role).or_default().push(peer));
        let built_in = context! {
            peers => self.peers,
            roles => roles,
            pid => self.pid,
            via => self.via,
            version => self.version(),
            shardquake => self.remote.map_or_else(own_program::path_for_hosts, |remote| Ok(remote.own_program().into()))?,
            here => self.remote.map_or_else(|| self.spec.here.clone(), Remote::uploads),
            ..self.node.map_or(context! {}, Value::from_serialize)
        };
        // The first of them that has a name wins.
        Ok(context! { ..Value::from_serialize(&self.variables().values), ..built_in })
    }

    fn floats(&self) -> Vec<(f64, String)> {
        let Variables { values, typed_floats } = self.variables();
        typed_floats.iter().filter_map(|(name, text)| Some((values[name].as_float()?, text.clone()))).collect()
    }

    pub fn scope(&self) -> Result<Scope> {
        Ok(Scope { variables: serde_json::to_value(self.values()?)?, floats: self.floats() })
    }

    pub fn render(&self, template: &str) -> Result<String> {
        environment(self.floats()).render_str(template, self.values()?).map_err(|error| {
            let line = template.lines().nth(error.line().unwrap_or(1) - 1).unwrap_or(template);
            let cause = error.detail().map_or(error.kind().to_string(), |detail| format!("{}: {detail}", error.kind()));
            let explanation = format!("{cause} in {line:?}; the variables here are {}", self.names().join(", "));
            anyhow::Error::msg(Mistake { explanation, line: line.into() })
        })
    }

    /// As [`Templates::render`], with an error that says where the mistake is.
    pub fn render_at(&self, place: &Place, template: &str) -> Result<String> {
        self.render(template).map_err(|error| {
            let line = error.downcast_ref::<Mistake>().map_or("", |mistake| &mistake.line);
            place.narrowed_to(line).error(&error)
        })
    }

    /// As [`Templates::words`], with an error that says where the mistake is. There must be a word.
    pub fn words_at(&self, place: &Place, line: &Line) -> Result<Vec<String>> {
        anyhow::ensure!(!line.is_empty(), "{place}: the command is empty");
        let word =
            |(index, word): (usize, &String)| self.render(word).or_else(|_| self.render_at(&place.item(index), word));
        line.iter().enumerate().map(word).collect()
    }

    fn names(&self) -> Vec<&str> {
        let is_defined = |name: &&str| match *name {
            "via" => self.via.is_some(),
            "version" => self.version().is_some(),
            "pid" => self.pid.is_some(),
            "peers" | "roles" | "here" | "shardquake" => true,
            _ => self.node.is_some(),
        };
        let own = self.variables().values.keys().map(String::as_str);
        BUILT_IN.into_iter().chain(OVERRIDABLE).filter(is_defined).chain(own).collect()
    }

    /// Whether the node's process id is among the words, which then make sense only on the node's machine.
    pub fn names_pid(&self, line: &Line) -> bool {
        let with = |pid| Templates { pid: Some(pid), ..*self }.words(line).ok();
        with(1) != with(2)
    }

    /// What a node runs. In an image, each command follows the entry point.
    pub fn node_lines(&self, role: &Role) -> Result<Vec<Vec<String>>> {
        let entrypoint = role.entrypoint.iter().flatten();
        role.commands
            .iter()
            .map(|line| entrypoint.clone().chain(line).map(|word| self.render(word)).collect())
            .collect()
    }

    /// Whether the node has an image with this program, so that a command that starts with it runs in there.
    pub fn image_has(&self, program: &str) -> bool {
        let fetched = self.node.and_then(|node| self.spec.role(node).fetched.as_ref());
        fetched.is_some_and(|fetched| fetched.container.has_program(program))
    }

    /// Whether the path leads into some node's folder.
    pub fn is_node_data(&self, path: &Path) -> bool {
        self.peers.iter().any(|node| path.starts_with(&node.folder))
    }

    /// The command that starts a client.
    pub fn client_command(&self, client: &Client) -> Result<Vec<String>> {
        match (&client.command, &client.http) {
            (Some(line), None) => self.words(line),
            (None, Some(http)) => self.http_command(http),
            _ => anyhow::bail!("a client needs either `command` or `http`"),
        }
    }

    /// The command that starts the process which answers `question`. Over HTTP it shares the client's URL and headers.
    pub fn answerer_command(&self, answerer: &Answerer, question: &str) -> Result<Vec<String>> {
        match answerer {
            Answerer::Client(line) => self.words(line),
            Answerer::Http(steps) => {
                let shared = self.node.and_then(|node| self.spec.role(node).client.as_ref()?.http.clone());
                let operations = [(question.into(), steps.clone())].into();
                self.http_command(&Http { operations, ..shared.unwrap_or_default() })
            }
        }
    }

    fn http_command(&self, http: &Http) -> Result<Vec<String>> {
        let description = serde_json::to_string(&(http, self.scope()?))?;
        anyhow::ensure!(description.len() <= MOST_HTTP_BYTES, "the requests and the variables are over 100 KiB");
        Ok(vec![self.render("{{ shardquake }}")?, "http-client".into(), description])
    }

    pub fn words(&self, line: &Line) -> Result<Vec<String>> {
        line.iter().map(|word| self.render(word)).collect()
    }
}
