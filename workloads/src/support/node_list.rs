//! Jepsen's three ways to name nodes.

use anyhow::{Context, Result, ensure};
use std::path::Path;

/// Those of `--nodes-file`, then of `--nodes`, then of each `--node`.
pub fn merged(singles: &[String], list: Option<&str>, file: Option<&Path>) -> Result<Vec<String>> {
    let from_file = file.map(read).transpose()?.unwrap_or_default();
    let listed = list.into_iter().flat_map(|list| list.split(','));
    let names = from_file.iter().map(String::as_str).chain(listed).chain(singles.iter().map(String::as_str));
    Ok(names.map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect())
}

/// One name a line. A `#` starts a comment.
pub fn read(file: &Path) -> Result<Vec<String>> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read the nodes in {}", file.display()))?;
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']);
    let names = lines.filter_map(|line| line.split('#').next()).map(str::trim).filter(|name| !name.is_empty());
    let names: Vec<String> = names.map(String::from).collect();
    ensure!(!names.is_empty(), "{} names no node", file.display());
    Ok(names)
}
