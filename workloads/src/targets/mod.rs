//! The systems that Shardquake knows how to run.

#[cfg(feature = "clients")]
pub mod clients;
#[cfg(target_os = "linux")]
mod external;
pub mod maelstrom;
#[cfg(feature = "store")]
pub mod store;
mod text;
mod together;

pub use together::together;

use crate::target::Target;
use anyhow::Result;
use std::collections::BTreeMap;
use std::sync::Arc;

pub fn builtin() -> Vec<Arc<dyn Target>> {
    vec![
        #[cfg(feature = "store")]
        Arc::new(store::Store),
    ]
}

/// A preset or a TOML file. `others` are the names that it could have been too.
#[cfg(target_os = "linux")]
pub fn described(name: &str, variables: &BTreeMap<String, String>, others: &[&str]) -> Result<Arc<dyn Target>> {
    Ok(Arc::new(external::External::load(name, variables, others)?))
}

#[cfg(not(target_os = "linux"))]
pub fn described(name: &str, _: &BTreeMap<String, String>, others: &[&str]) -> Result<Arc<dyn Target>> {
    anyhow::bail!("{name} is not one of {}, and presets and target files need Linux", others.join(", "))
}
