//! What becomes of a service's `volumes`, `configs` and `secrets`.

use super::project::Project;
use super::yaml::Node;
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::Path;

/// All are by the path in the container.
#[derive(Default)]
pub struct Mounts {
    /// Folders that start empty, or as the image has them.
    pub volumes: Vec<String>,
    /// Each with the path of its source.
    pub copies: BTreeMap<String, String>,
    /// Each with its text.
    pub files: BTreeMap<String, String>,
    /// The names of the volumes that have one, each with where it is used.
    pub named: Vec<(String, Node)>,
}

/// A history is judged from an empty store, so what an earlier `docker compose up` has left must not be copied.
fn seems_to_hold_data(source: &Path, target: &str) -> bool {
    let name = source.file_name().unwrap_or_default().to_string_lossy();
    target.starts_with("/var/") || target.contains("data") || name.contains("data")
}

impl Mounts {
    pub fn add_volume(&mut self, project: &Project, node: &Node) -> Result<()> {
        let (source, target, is_read_only) = if node.is_map() {
            project.note_others(node, &["type", "source", "target", "read_only"])?;
            let target = project.text_at(node, "target")?.ok_or_else(|| node.error("it needs a `target`"))?;
            let source = project.text_at(node, "source")?.unwrap_or_default();
            let source = match project.text_at(node, "type")?.as_deref() {
                Some("bind") => project.path(&source).to_string_lossy().into(),
                Some("volume") | None => source,
                Some(kind) => {
                    project.note(node, format!("{target} is a folder on the node's disk, and no {kind}"));
                    String::new()
                }
            };
            (source, target, project.flag_at(node, "read_only")? == Some(true))
        } else {
            match project.text(node)?.split(':').collect::<Vec<_>>()[..] {
                [target] => (String::new(), target.into(), false),
                [source, target] => (source.into(), target.into(), false),
                [source, target, options] => {
                    (source.into(), target.into(), options.split(',').any(|option| option == "ro"))
                }
                _ => return Err(node.error("it must be SOURCE:TARGET, and perhaps :OPTIONS")),
            }
        };
        if !target.starts_with('/') || Path::new(&target).file_name().is_none() {
            return Err(node.error(format!("{target:?} must be an absolute path below /")));
        }
        if source.starts_with(['.', '/', '~']) {
            self.bind(project, node, &source, target, is_read_only);
        } else {
            self.named.extend((!source.is_empty()).then(|| (source, node.clone())));
            self.volumes.push(target);
        }
        Ok(())
    }

    fn bind(&mut self, project: &Project, node: &Node, source: &str, target: String, is_read_only: bool) {
        let path = project.path(source);
        let is_of_kernel = ["/dev", "/proc", "/sys", "/run"].iter().any(|folder| path.starts_with(folder));
        if is_of_kernel || path.parent().is_none() || (path.exists() && !path.is_file() && !path.is_dir()) {
            project.note(node, format!("{source} is not carried over, since it cannot be copied"));
        } else if !path.exists() {
            project.note(node, format!("{source} does not exist, so {target} is a folder of the node's own"));
            self.volumes.push(target);
        } else if path.is_dir() && !is_read_only && seems_to_hold_data(&path, &target) {
            project.note(
                node,
                format!("{source} seems to hold data, so {target} starts without it; otherwise add it to `copy`"),
            );
            self.volumes.push(target);
        } else {
            if path.is_dir() && !is_read_only {
                project
                    .note(node, format!("each node gets a copy of {source}; if it holds data, take it out of `copy`"));
            }
            if project.may_hold_runs(&path) {
                project.note(node, format!("{source} is copied, so give each run an --out that is not in it"));
            }
            self.copies.insert(target, project.for_target_file(&path));
        }
    }

    /// `kind` is `configs` or `secrets`, and `folder` is where those go by default.
    pub fn add_file(&mut self, project: &Project, node: &Node, kind: &str, folder: &str) -> Result<()> {
        if node.is_map() {
            project.note_others(node, &["source", "target"])?;
        }
        let name = project.text(node.get("source").unwrap_or(node))?;
        let target = Path::new(folder).join(project.text_at(node, "target")?.unwrap_or(name.clone()));
        let target = target.to_string_lossy().into_owned();
        let defined = project.top.get(kind).and_then(|all| all.get(&name));
        let defined = defined.ok_or_else(|| node.error(format!("the top-level `{kind}` has no {name:?}")))?;
        if let Some(file) = project.text_at(defined, "file")? {
            let path = project.path(&file);
            if !path.exists() {
                project.note(defined, format!("{file} does not exist, and a run needs it"));
            }
            self.copies.insert(target, project.for_target_file(&path));
        } else if let Some(text) = project.text_at(defined, "content")? {
            self.files.insert(target, text);
        } else if let Some(variable) = project.text_at(defined, "environment")? {
            self.files.insert(target, project.variable(defined, &variable, true).unwrap_or_default());
        } else {
            project.note(node, format!("{name} is not carried over, since the compose file does not hold it"));
        }
        Ok(())
    }
}
