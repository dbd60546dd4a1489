//! Writes a target file from a Docker Compose file. `docs/compose.md` says what becomes of each key.
//!
//! `yaml` reads the file, and `variables` fills in its `${NAME}`s. `service` turns each service into the keys of a
//! role, with `mounts` for its volumes, and tells the `project` what it cannot carry over. `builds` names an archive for
//! each image that is built. `roles` joins the services that are replicas of each other, and writes them out.

mod builds;
mod mounts;
mod project;
mod roles;
mod service;
mod variables;
mod yaml;

use anyhow::{Result, ensure};
use project::Project;
use std::path::Path;

/// A target file that lacks only its client.
pub struct Converted {
    pub text: String,
    /// What was not carried over as it is, each with its line.
    pub notes: Vec<String>,
}

/// `folder` is where the target file will be. It need not exist.
pub fn convert(file: &Path, folder: &Path) -> Result<Converted> {
    let project = Project::open(file, folder)?;
    let top = &project.top;
    for (key, node) in top.entries()? {
        let is_known = ["services", "volumes", "networks", "configs", "secrets", "version", "name"].contains(&&**key);
        if !is_known && !key.starts_with("x-") {
            project.note(node, "not carried over");
        }
    }
    let listed = top.get("services").ok_or_else(|| top.error("there are no `services`"))?;
    let mut services = Vec::new();
    for (name, node) in listed.entries()? {
        services.extend(service::read(&project, name, node)?);
    }
    ensure!(!services.is_empty(), listed.error("there is no service to run"));
    builds::use_archives(&project, &mut services)?;
    let roles = roles::write(&project, &services)?;
    let notes = project.notes();
    let mut text = format!(
        "# Written from {} by `shardquake init --from`. docs/compose.md has the next steps.\n",
        file_name(file)
    );
    if !notes.is_empty() {
        text += "#\n# What differs from the compose file:\n";
        notes.iter().for_each(|note| text += &format!("# - {note}\n"));
    }
    Ok(Converted { text: text + CLIENT + &roles, notes })
}

fn file_name(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().escape_debug().to_string()
}

const CLIENT: &str = r#"
# Name the workloads, and give a client to each role that clients talk to:
#
#   workloads = ["register"]
#
#   [role.NAME.client]
#   command = ["python3", "{{ here }}/client.py", "{{ address }}"]
#
# For a system that speaks HTTP, [role.NAME.client.http] needs no program: see docs/http.md.
"#;
