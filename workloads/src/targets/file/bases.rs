//! Reads a target file and the files that it is based on, and merges them into one table.

use super::origin::{Item, MOST_BYTES, POSITIONS_PER_FILE, Place, Source};
use super::presets;
use super::user_files::read_text;
use anyhow::{Context, Result, ensure};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const MOST_BASES: usize = 16;

/// `None` if `name` is neither a preset nor a file in `folder`.
pub fn find(name: &str, folder: &Path) -> Result<Option<Source>> {
    if let Some(preset) = presets::named(name) {
        ensure!(preset.is_built, "the preset {name} needs the Cargo feature {:?}", preset.feature);
        return Ok(Some(Source { name: name.into(), text: preset.text.into(), folder: None }));
    }
    let path = std::path::absolute(folder.join(name))?;
    if !path.exists() {
        return Ok(None);
    }
    let text = read_text(&path, MOST_BYTES)?;
    Ok(Some(Source { name: name.into(), text, folder: path.parent().map(PathBuf::from) }))
}

/// The file, its base, that one's base and so on.
pub fn with_bases(first: Source) -> Result<Arc<[Source]>> {
    let mut sources = vec![first];
    loop {
        let source = &sources[sources.len() - 1];
        let Some(base) = parse(source)?.remove("base") else { return Ok(sources.into()) };
        let span = shifted(base.span(), (sources.len() - 1) * POSITIONS_PER_FILE);
        match find_base(&base, source, sources.len()) {
            Ok(base) => sources.push(base),
            Err(error) => return Err(error.context(Place::new(&sources.into(), span).to_string())),
        }
    }
}

fn parse(source: &Source) -> Result<DeTable<'_>> {
    Ok(DeTable::parse(&source.text).with_context(|| format!("in {}", source.name))?.into_inner())
}

pub fn merge(sources: &[Source]) -> Result<DeTable<'_>> {
    let mut merged = DeTable::new();
    for (number, source) in sources.iter().enumerate().rev() {
        let here = source.folder.as_deref().filter(|_| source.folder != sources[0].folder);
        merged = overlaid(merged, relocated_table(parse(source)?, number * POSITIONS_PER_FILE, here));
    }
    merged.remove("base");
    Ok(merged)
}

fn find_base(base: &Item, source: &Source, depth: usize) -> Result<Source> {
    let name = base.get_ref().as_str().context("base must be the name of a preset or of a file")?;
    ensure!(depth <= MOST_BASES, "the bases go round in a circle, or are more than {MOST_BASES} deep");
    find(name, source.folder.as_deref().unwrap_or(Path::new(".")))?.with_context(|| {
        let presets = presets::names().collect::<Vec<_>>().join(", ");
        format!("base must be a file beside this one, or one of {presets}, and {name:?} is neither")
    })
}

/// A file's keys replace its base's, except that variables are replaced one by one, and so are the keys of each role.
fn overlaid<'a>(base: DeTable<'a>, own: DeTable<'a>) -> DeTable<'a> {
    combined(base, own, |key, base, own| match key {
        "variables" => combined(base, own, |_, _, own| own),
        "role" => combined(base, own, |_, base, own| overlaid(base, own)),
        _ => own,
    })
}

/// The entries of both, with `own` winning. Where both have a table under one key, `join` makes one of the two.
pub fn combined<'a>(
    mut base: DeTable<'a>,
    own: DeTable<'a>,
    join: fn(&str, DeTable<'a>, DeTable<'a>) -> DeTable<'a>,
) -> DeTable<'a> {
    for (key, mut item) in own {
        // A key that is there already stays, so that the roles of a base keep their order.
        if let (Some(DeValue::Table(base)), DeValue::Table(own)) = (base.get(&key).map(Item::get_ref), item.get_mut()) {
            *own = join(key.get_ref(), base.clone(), std::mem::take(own));
        }
        base.insert(key, item);
    }
    base
}

fn shifted(span: Range<usize>, offset: usize) -> Range<usize> {
    span.start + offset..span.end + offset
}

fn relocated_table<'a>(table: DeTable<'a>, offset: usize, here: Option<&Path>) -> DeTable<'a> {
    let entries = table.into_iter().map(|(key, item)| {
        let item = relocated(item, offset, here.filter(|_| key.get_ref() != "variables"));
        (Spanned::new(shifted(key.span(), offset), key.into_inner()), item)
    });
    entries.collect()
}

/// Moves a value's spans to its file's positions, and makes `here` in its templates mean that file's own folder.
fn relocated<'a>(item: Item<'a>, offset: usize, here: Option<&Path>) -> Item<'a> {
    let span = shifted(item.span(), offset);
    let value = match (item.into_inner(), here) {
        (DeValue::String(template), Some(folder)) if template.contains("{{") || template.contains("{%") => {
            let folder = serde_json::json!(folder.to_string_lossy());
            DeValue::String(format!("{{% with here = {folder} %}}{template}{{% endwith %}}").into())
        }
        (DeValue::Array(items), _) => {
            DeValue::Array(items.into_iter().map(|item| relocated(item, offset, here)).collect())
        }
        (DeValue::Table(table), _) => DeValue::Table(relocated_table(table, offset, here)),
        (scalar, _) => scalar,
    };
    Spanned::new(span, value)
}
