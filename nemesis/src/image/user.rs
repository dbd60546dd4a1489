//! Finds a user in an image's own `/etc/passwd` and `/etc/group`.

use super::manifest::read_document;
use crate::machine::root::paths::resolve;
use anyhow::{Context, Result};
use std::fs::File;
use std::path::Path;

pub(super) struct User {
    pub uid: u32,
    pub gid: u32,
    pub home: String,
}

/// The fields of the first line that has this name or this number.
fn entry(root: &Path, table: &str, wanted: &str) -> Option<Vec<String>> {
    let bytes = read_document(File::open(resolve(root, table.as_ref()).ok()?).ok()?, None).ok()?;
    let column = if wanted.parse::<u32>().is_ok() { 2 } else { 0 };
    let text = String::from_utf8_lossy(&bytes);
    let mut lines = text.lines().map(|line| line.split(':').map(String::from).collect::<Vec<_>>());
    lines.find(|fields| fields.get(column).is_some_and(|field| field == wanted))
}

/// `text` is `USER` or `USER:GROUP`, each a name or a number. A number need not be listed, and nor need root.
pub(super) fn find(root: &Path, text: &str) -> Result<User> {
    let (user, group) = text.split_once(':').unwrap_or((text, ""));
    let number = |fields: &Option<Vec<String>>, column: usize| fields.as_ref()?.get(column)?.parse().ok();
    let literal = |name: &str| if name == "root" { Some(0) } else { name.parse().ok().filter(|&id| id != u32::MAX) };
    let account = entry(root, "/etc/passwd", user);
    let uid = number(&account, 2).or(literal(user));
    let gid = match group {
        "" => number(&account, 3).or(Some(0)),
        _ => number(&entry(root, "/etc/group", group), 2).or(literal(group)),
    };
    Ok(User {
        uid: uid.with_context(|| format!("the image has no user {user:?}"))?,
        gid: gid.with_context(|| format!("the image has no group {group:?}"))?,
        home: account.and_then(|fields| fields.get(5).cloned()).unwrap_or("/".into()),
    })
}
