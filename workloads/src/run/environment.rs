//! What a simulated run keeps of its environment, so that a replay from another shell is still exact.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::env;

/// These decide which programs and libraries are found. Other values are not kept, since they may be secrets.
const SEARCH_PATHS: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

/// The names of the variables, with the values of the search paths.
#[derive(Clone, Serialize, Deserialize)]
pub struct Environment(BTreeMap<String, Option<String>>);

impl Environment {
    pub const FILE: &str = "environment.json";

    pub(super) fn current() -> Environment {
        let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let with_value = |name: String| {
            let value = env::var(&name).ok().filter(|_| SEARCH_PATHS.contains(&&*name));
            (name, value)
        };
        Environment(names.map(with_value).collect())
    }

    /// Gives the command these search paths, and none of the variables that have been set since.
    pub(super) fn apply(&self, command: &mut tokio::process::Command) {
        let is_new = |name: &String| !self.0.contains_key(name) && !name.starts_with("SHARDQUAKE_");
        for name in Environment::current().0.into_keys().filter(is_new) {
            command.env_remove(name);
        }
        command.envs(self.0.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
    }
}
