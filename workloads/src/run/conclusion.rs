//! From a run folder's history to its verdict, its report and its summary.

use crate::check::{judge, located};
use crate::exit::{self, Blame};
use crate::workload;
use anyhow::Result;
use checker::{History, Options, Verdict};
use reports::{Recording, Results, RunFolder};

/// Everything is worked out from the history, so this serves a run that was killed as well.
pub fn conclude(folder: &RunFolder, just_run: bool) -> Result<Results> {
    let (path, settings) = (folder.history(), &folder.info.settings);
    let kind = workload::named(&settings.workload).blame_input()?;
    let history = History::read(&path, Some(checker::Format::Json)).map_err(located(&path))?;
    history.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    let (report, seconds) = judge(&history, kind.model, &Options::default()).map_err(located(&path))?;
    let recording = Recording::read(&path, &history, &report).blame_input()?;
    let results = Results::new(settings, kind.functions, &recording, &report, seconds);
    folder.write("report.html", reports::run_page(folder, &results, &history, &recording, &report))?;
    folder.write("latency.hlog", recording.hlog(&folder.info.started)?)?;
    if just_run {
        folder.write_json("results.json", &results)?;
        let data = folder.path.join("data");
        if results.verdict == Verdict::Valid && data.exists() {
            std::fs::remove_dir_all(data)?;
        }
    }
    Ok(results)
}

pub fn print_summary(folder: &RunFolder, results: &Results, json: bool) -> Result<()> {
    if json {
        return exit::print(serde_json::to_string(results)?);
    }
    let listed = |figures: Vec<(u64, &str)>| {
        let figures: Vec<String> = figures.iter().map(|(count, name)| format!("{count} {name}")).collect();
        if figures.is_empty() { "none".into() } else { figures.join(", ") }
    };
    let mut lines = vec![format!(
        "{}: {}; checked in {:.2} s",
        results.verdict.to_string().to_uppercase(),
        results.ops,
        results.check_seconds
    )];
    for group in results.by_kind() {
        let more = if group.len() > 1 { format!(" ({} more of this kind)", group.len() - 1) } else { String::new() };
        lines.push(format!("  {}{more}", group[0]));
    }
    lines.extend(results.notes.iter().map(|note| format!("note:      {note}")));
    lines
        .push(format!("faults:    {}", listed(results.faults.iter().map(|(name, &count)| (count, &**name)).collect())));
    let exercised = results.coverage.listed();
    lines.extend((!exercised.is_empty()).then(|| format!("exercised: {}", listed(exercised))));
    lines.push(format!("repeat:    {}", folder.info.repeat));
    lines.push(format!("report:    {}", folder.report().display()));
    exit::print(lines.join("\n"))
}
