//! Imports go one way in every crate: a top-level module imports only those that `lib.rs` declares above it, and
//! no files import each other in a circle. Code that is only for unit tests is exempt.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A path within one crate, such as `["api", "site", "Site"]`.
type ItemPath = Vec<String>;

/// The code of each file by the path of its module, without comments and unit tests.
#[derive(Default)]
struct Crate(BTreeMap<ItemPath, String>);

fn identifier(text: &str) -> (&str, &str) {
    text.split_at(text.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(text.len()))
}

/// Collects the paths in the `use` tree at the start of `text`, and returns what follows it.
fn parse_tree<'a>(text: &'a str, mut prefix: ItemPath, paths: &mut Vec<ItemPath>) -> &'a str {
    if let Some(mut rest) = text.strip_prefix('{') {
        while !rest.trim_start().starts_with('}') {
            rest = parse_tree(rest.trim_start(), prefix.clone(), paths);
            rest = rest[rest.find([',', '}']).expect("a closing brace")..].trim_start_matches(',');
        }
        return &rest.trim_start()[1..];
    }
    let (name, rest) = identifier(text);
    match name {
        "crate" => prefix.clear(),
        "super" => _ = prefix.pop(),
        "self" | "" => {}
        _ => prefix.push(name.into()),
    }
    match rest.strip_prefix("::") {
        Some(rest) => parse_tree(rest, prefix, paths),
        None => {
            paths.push(prefix);
            rest
        }
    }
}

impl Crate {
    fn read(&mut self, folder: &Path, module: &[String]) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_string_lossy().into_owned();
            let is_rust = path.extension().is_some_and(|extension| extension == "rs");
            let child = [module, std::slice::from_ref(&name)].concat();
            match &*name {
                "bin" | "main" | "tests" => {}
                _ if path.is_dir() => self.read(&path, &child),
                "lib" | "mod" => self.add(module.into(), &fs::read_to_string(path).unwrap()),
                _ if is_rust => self.add(child, &fs::read_to_string(path).unwrap()),
                _ => {}
            }
        }
    }

    fn add(&mut self, module: ItemPath, code: &str) {
        let lines = code.lines().take_while(|line| !line.ends_with("mod tests {"));
        let code = lines.filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| ["\n", line]).collect();
        self.0.insert(module, code);
    }

    /// The paths that follow any of these openings in a module's code.
    fn paths_after(&self, module: &ItemPath, openings: &[&str]) -> Vec<ItemPath> {
        let code = &self.0[module];
        let mut paths = Vec::new();
        for (at, opening) in openings.iter().flat_map(|opening| code.match_indices(opening)) {
            let start = if opening.ends_with("::") { at } else { at + opening.len() };
            if !code[..start].ends_with("::") {
                parse_tree(&code[start..], module.clone(), &mut paths);
            }
        }
        paths
    }

    /// The module that defines an item, behind any re-exports.
    fn home(&self, item: &[String]) -> ItemPath {
        let depth = (0..=item.len()).rfind(|&depth| self.0.contains_key(&item[..depth])).unwrap_or(0);
        let module = item[..depth].to_vec();
        let mut imported = self.paths_after(&module, &["\nuse ", "pub use ", ") use "]);
        imported.retain(|path| path.last() == item.get(depth) && !item.starts_with(path));
        imported.first().map_or(module, |path| self.home(path))
    }

    /// Each pair of files of which the first uses the second. What `lib.rs` holds itself comes from other crates.
    fn imports(&self) -> BTreeSet<(ItemPath, ItemPath)> {
        let mut imports = BTreeSet::new();
        for module in self.0.keys() {
            let paths = self.paths_after(module, &["\nuse ", "crate::", "super::"]);
            imports.extend(paths.iter().map(|path| (module.clone(), self.home(path))));
        }
        imports.retain(|(from, to)| from != to && !from.is_empty() && !to.is_empty());
        imports
    }

    fn violations(&self) -> Vec<String> {
        let lines = self.0[&Vec::new()].lines();
        let order: Vec<&str> = lines.filter_map(|line| Some(identifier(line.split_once("mod ")?.1).0)).collect();
        let place = |module: &ItemPath| order.iter().position(|name| *name == module[0]);
        let (upward, mut circular): (Vec<_>, Vec<_>) =
            self.imports().into_iter().partition(|(from, to)| place(from) < place(to));
        // An import is on no circle if nothing imports its file, or if the file that it names imports nothing.
        loop {
            let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = circular.iter().cloned().unzip();
            let before = circular.len();
            circular.retain(|(from, to)| imported.contains(from) && importers.contains(to));
            if circular.len() == before {
                break;
            }
        }
        let groups = [(upward, "against the order of lib.rs"), (circular, "in a circle")];
        let describe =
            |(from, to): &(ItemPath, ItemPath), how| format!("{} imports {} {how}", from.join("::"), to.join("::"));
        groups.iter().flat_map(|(imports, how)| imports.iter().map(move |import| describe(import, how))).collect()
    }
}

#[test]
fn imports_go_one_way_in_every_crate() {
    let mut violations = Vec::new();
    for name in ["checker", "nemesis", "reports", "system", "workloads"] {
        let mut source = Crate::default();
        source.read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src"), &[]);
        violations.extend(source.violations().iter().map(|violation| format!("{name}: {violation}")));
    }
    assert!(violations.is_empty(), "\n{}", violations.join("\n"));
}

#[test]
fn a_wrong_import_is_found_behind_a_reexport() {
    let mut source = Crate::default();
    for (module, code) in [
        ("", "mod low;\nmod high;\npub use high::{One, two::Two};"),
        ("low", "use crate::Two;"),
        ("high", "mod one;\npub mod two;\npub use one::One;"),
        ("high/one", "fn call() { super::two::call() }"),
        ("high/two", "use crate::{One, low};"),
    ] {
        source.add(module.split_terminator('/').map(String::from).collect(), code);
    }
    let expected = [
        "low imports high::two against the order of lib.rs",
        "high::one imports high::two in a circle",
        "high::two imports high::one in a circle",
    ];
    assert_eq!(source.violations(), expected);
}
