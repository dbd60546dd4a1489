//! Makes the description of a target from its file: gives each role its defaults, and applies `--set`.

use super::bases::{self, combined};
use super::origin::{Item, Origin, POSITIONS_PER_FILE, Place, Source};
use super::presets;
use super::spec::{ListedVersion, MAIN_ROLE, Role, Spec};
use crate::api::ISOLATION;
use anyhow::{Context, Result, bail, ensure};
use serde::de::{DeserializeOwned, Error, Visitor};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

const MOST_ROLES: usize = 64;
const MOST_VERSIONS: usize = 16;
/// The keys of a role that an entry of `versions` cannot change, since they are settled before the first start.
const FIXED: [&str; 23] = [
    "nodes",
    "observers",
    "aliases",
    "after",
    "start_in_order",
    "start_timeout",
    "setup",
    "setup_timeout",
    "stretch",
    "loopback",
    "failover",
    "reconfigure",
    "member",
    "filesystem",
    "max_clock_drift",
    "lacks",
    "nemesis",
    "restart",
    "max_restarts",
    "downgrade",
    "client",
    "faults",
    "logs",
];
/// A role adds to these tables of the top level. Any other key of a role replaces the top level's.
const ADDITIVE: [&str; 7] = ["variables", "env", "files", "copy", "requires", "faults", "logs"];
/// A role that does not want the top level's value for one of these sets it to `false`.
const REMOVABLE: [&str; 6] = ["client", "leader", "member", "reconfigure", "version", "image"];
/// Each of these keys of `client` is a whole client. The others only adjust one.
const KINDS_OF_CLIENT: [&str; 2] = ["command", "http"];

pub fn load(name: &str, settings: &BTreeMap<String, String>, others: &[&str]) -> Result<Spec> {
    let Some(source) = bases::find(name, Path::new("."))? else {
        let names: Vec<&str> = others.iter().copied().chain(presets::names().map(|name| -> &str { name })).collect();
        bail!("there is no target {name:?}: it is not a file, or one of {}", names.join(", "));
    };
    let load = || {
        let mut spec = parse(&bases::with_bases(source)?)?;
        // What is set for one role comes last, and so wins.
        let (of_roles, of_all): (Vec<_>, Vec<_>) = settings.iter().partition(|(name, _)| name.contains('.'));
        of_all.into_iter().chain(of_roles).try_for_each(|(name, value)| set(&mut spec, name, value))?;
        anyhow::Ok(spec)
    };
    load().with_context(|| format!("cannot use the target {name}"))
}

fn item(span: Range<usize>, table: DeTable) -> Item {
    Spanned::new(span, DeValue::Table(table))
}

fn only<'a>(table: &DeTable<'a>, keys: &[&str]) -> DeTable<'a> {
    table.clone().into_iter().filter(|(key, _)| keys.contains(&&**key.get_ref())).collect()
}

fn parse(sources: &Arc<[Source]>) -> Result<Spec> {
    let mut top = bases::merge(sources)?;
    let (contents, _) = Origin::parse::<toml::Table>(sources, item(0..0, top.clone()))?;
    let (of_system, of_role) = (keys_of::<Spec>(), &[keys_of::<Role>(), &["versions"]].concat()[..]);
    check_keys(sources, &top, &[&["base", "role"], of_role, of_system].concat())?;
    let mut tables = top.remove("role").map(|roles| role_tables(sources, roles)).transpose()?.unwrap_or_default();

    let (mut spec, origin) = Origin::parse::<Spec>(sources, item(0..0, only(&top, of_system)))?;
    spec.variables.keep_as_typed(&origin);
    spec.origin = origin;
    spec.contents = contents.to_string();
    spec.here = sources[0].folder.clone().map_or_else(std::env::current_dir, Ok)?;

    // Nodes at the top level are a role of their own, unless a role takes them as its default.
    let are_nodes_taken = tables.iter().any(|(name, _, table)| name == MAIN_ROLE || !table.contains_key("nodes"));
    if tables.is_empty() || (top.contains_key("nodes") && !are_nodes_taken) {
        tables.insert(0, (MAIN_ROLE.into(), 0..0, DeTable::new()));
    }
    let mut defaults = only(&top, of_role);
    defaults.remove("setup");
    for (name, span, own) in tables {
        check_keys(sources, &own, of_role)?;
        let mut defaults = defaults.clone();
        if own.contains_key("nodes") {
            defaults.remove("observers");
        }
        spec.roles.push(role_in_versions(sources, &name, span, with_defaults(defaults, own))?);
    }
    Ok(spec)
}

/// Each role's name, span and keys. Those of a base come first, and each file's are in its order.
fn role_tables<'a>(sources: &Arc<[Source]>, roles: Item<'a>) -> Result<Vec<(String, Range<usize>, DeTable<'a>)>> {
    let table_of = |item: Item<'a>| match (item.span(), item.into_inner()) {
        (_, DeValue::Table(table)) => Ok(table),
        (span, _) => Err(Place::new(sources, span).error("each role is a table, such as [role.server]")),
    };
    let place = Place::new(sources, roles.span());
    let mut roles = Vec::from_iter(table_of(roles)?);
    ensure!(roles.len() <= MOST_ROLES, "{place}: there may be at most {MOST_ROLES} roles");
    roles.sort_by_key(|(name, _)| (Reverse(name.span().start / POSITIONS_PER_FILE), name.span().start));
    roles.into_iter().map(|(name, item)| Ok((name.to_string(), item.span(), table_of(item)?))).collect()
}

fn with_defaults<'a>(defaults: DeTable<'a>, own: DeTable<'a>) -> DeTable<'a> {
    combined(defaults, own, |key, mut defaults, own| {
        if key == "client" && is_client(&own) {
            KINDS_OF_CLIENT.into_iter().for_each(|kind| _ = defaults.remove(kind));
        }
        if key == "client" || ADDITIVE.contains(&key) { combined(defaults, own, |_, _, own| own) } else { own }
    })
}

fn is_client(table: &DeTable) -> bool {
    KINDS_OF_CLIENT.into_iter().any(|kind| table.contains_key(kind))
}

/// Each entry of `versions` is laid over the role's keys, as those are over the top level's.
fn role_in_versions(sources: &Arc<[Source]>, name: &str, span: Range<usize>, mut keys: DeTable) -> Result<Role> {
    let mut versions: Vec<Role> = Vec::new();
    for entry in keys.remove("versions").map(|list| version_entries(sources, list)).transpose()?.unwrap_or_default() {
        let place = Place::new(sources, entry.span());
        let (listed, own) = version(sources, entry)?;
        let is_new = versions.iter().flat_map(|role| &role.listed).all(|earlier| earlier.name != listed.name);
        ensure!(is_new, "{place}: the version {:?} is listed twice", listed.name);
        let role = role(sources, name, item(span.clone(), with_defaults(keys.clone(), own)))?;
        versions.push(Role { listed: Some(listed), ..role });
    }
    if versions.is_empty() {
        return role(sources, name, item(span, keys));
    }
    let first = versions.remove(0);
    if let Some(odd) = versions.iter().find(|later| later.image.is_some() != first.image.is_some()) {
        let place = if odd.image.is_some() { odd.at("image") } else { first.at("image") };
        bail!("{place}: either every version has an image or none has, since the data would be in another place");
    }
    Ok(Role { later_versions: versions, ..first })
}

fn version_entries<'a>(sources: &Arc<[Source]>, list: Item<'a>) -> Result<Vec<Item<'a>>> {
    let place = Place::new(sources, list.span());
    let DeValue::Array(entries) = list.into_inner() else { bail!("{place}: it must be a list, the oldest first") };
    ensure!(entries.len() <= MOST_VERSIONS, "{place}: there may be at most {MOST_VERSIONS} versions");
    Ok(entries.into_iter().collect())
}

/// An entry is a name, or a table with a name and the keys that differ.
fn version<'a>(sources: &Arc<[Source]>, entry: Item<'a>) -> Result<(ListedVersion, DeTable<'a>)> {
    let place = Place::new(sources, entry.span());
    let (name, keys) = match entry.get_ref().as_table().cloned() {
        Some(mut keys) => (keys.remove("name").with_context(|| format!("{place}: a version needs a `name`"))?, keys),
        None => (entry, DeTable::new()),
    };
    let changeable = keys_of::<Role>().iter().copied().filter(|key| !FIXED.contains(key));
    check_keys(sources, &keys, &Vec::from_iter(changeable.chain(["name"])))?;
    let variables = keys.get("variables").and_then(|variables| variables.get_ref().as_table());
    let variables = variables.into_iter().flatten().map(|(name, _)| name.to_string()).collect();
    Ok((ListedVersion { name: Origin::parse(sources, name)?.0, variables, place }, keys))
}

fn role(sources: &Arc<[Source]>, name: &str, mut keys: Item) -> Result<Role> {
    if let DeValue::Table(table) = keys.get_mut() {
        let is_wanted = |(key, item): &(Spanned<DeString>, Item)| match (&**key.get_ref(), item.get_ref()) {
            (key, DeValue::Boolean(false)) => !REMOVABLE.contains(&key),
            // At the top level these are for the roles that have a client.
            ("client", DeValue::Table(client)) => {
                client.keys().any(|key| !["timeout", "reconnects"].contains(&&**key.get_ref()))
            }
            _ => true,
        };
        *table = std::mem::take(table).into_iter().filter(is_wanted).collect();
    }
    let (mut role, origin) = Origin::parse::<Role>(sources, keys)?;
    role.variables.keep_as_typed(&origin);
    Ok(Role { name: name.into(), origin, ..role })
}

fn check_keys(sources: &Arc<[Source]>, table: &DeTable, known: &[&str]) -> Result<()> {
    let Some(key) = table.keys().find(|key| !known.contains(&&**key.get_ref())) else { return Ok(()) };
    let place = Place::new(sources, key.span());
    let is_of_system = keys_of::<Spec>().contains(&&**key.get_ref()) && !keys_of::<Role>().contains(&&**key.get_ref());
    ensure!(!is_of_system, "{place}: this key belongs at the top level, above every table");
    let known = Vec::from_iter(BTreeSet::from_iter(known.iter().copied())).join(", ");
    bail!("{place}: unknown key `{key}`; the keys here are {known}")
}

/// The keys that a struct is read from. Serde tells them only to a deserializer.
fn keys_of<T: DeserializeOwned>() -> &'static [&'static str] {
    struct Listener<'a>(&'a mut &'static [&'static str]);

    impl<'de> serde::Deserializer<'de> for Listener<'_> {
        type Error = serde::de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(Error::custom("there is no input"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            keys: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = keys;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut keys: &[&str] = &[];
    let _ = T::deserialize(Listener(&mut keys));
    keys
}

/// `NAME` is set wherever the file has it, and `ROLE.NAME` or `VERSION.NAME` there alone.
fn set(spec: &mut Spec, path: &str, text: &str) -> Result<()> {
    let (scope, name) = path.rsplit_once('.').map_or((None, path), |(scope, name)| (Some(scope), name));
    if scope.is_none() {
        spec.variables.set(name, text)?;
    }
    let (mut is_set, mut is_of_version) = (false, false);
    let mut set_in = |role: &mut Role| {
        let is_named = role.listed.as_ref().is_some_and(|version| Some(&*version.name) == scope);
        // Otherwise one `--set` could make all versions the same, and an upgrade would test nothing.
        let is_own = role.listed.as_ref().is_some_and(|version| version.variables.iter().any(|own| own == name));
        is_of_version |= is_own;
        if is_named || (!is_own && scope.is_none_or(|scope| scope == role.name)) {
            is_set |= role.variables.set(name, text)?;
        }
        anyhow::Ok(())
    };
    for role in &mut spec.roles {
        set_in(role)?;
        role.later_versions.iter_mut().try_for_each(&mut set_in)?;
    }
    ensure!(is_set || !is_of_version, "--set {path}: each version has its own value, so say --set VERSION.{name}");
    ensure!(is_set || path != ISOLATION, "it has no variable {path:?} for --isolation to set");
    let known = BTreeSet::from_iter(spec.descriptions().flat_map(|role| role.variables.values.keys().cloned()));
    let known = if known.is_empty() { "none".into() } else { Vec::from_iter(known).join(", ") };
    ensure!(is_set, "--set names no variable {path:?} of its [variables]; it has {known}");
    Ok(())
}
