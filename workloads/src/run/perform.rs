//! From a prepared test to its results.

use super::checking::{check_with_progress, keep_check};
use super::conclusion::{Conclusion, judge_folder, write_pages};
use super::folders::fresh_folder;
use super::phases;
use crate::blame::{Blame, located};
use crate::prepared::Prepared;
use crate::workload::Load;
use crate::{machine, recipe};
use anyhow::Result;
use checker::{Format, History, Options, Verdict};
use nemesis::{Ability, Stop};
use reports::{RunFolder, RunInfo, Scope};
use std::path::PathBuf;
use std::time::{Instant, SystemTime};

/// What differs between runs of one test.
pub struct Occasion {
    pub command: String,
    pub repeat: String,
    pub out: Option<PathBuf>,
    /// Ctrl-C.
    pub stop: Stop,
    pub shows_progress: bool,
}

fn scope(test: &Prepared, load: &Load) -> Scope {
    let setup = test.setup();
    let mut scope = Scope::default();
    scope.functions = test.workload.functions().into_iter().filter(|f| setup.supports(f)).collect();
    scope.model = test.workload.model();
    scope.paced = matches!(load, Load::Clients(_));
    scope.sharded = test.abilities.allows.contains(&Ability::Shards);
    scope.marks = test.abilities.marks.clone();
    scope.faults = test.faults.iter().map(|fault| fault.name().into()).collect();
    scope.impossible_faults = test.impossible_faults.clone();
    scope.fault_knobs =
        test.abilities.knobs.iter().filter(|knob| knob.is_fault).map(|knob| knob.name.clone()).collect();
    scope.invariants = test.abilities.invariants.clone();
    scope
}

pub fn perform(test: &Prepared, occasion: Occasion) -> Result<Conclusion> {
    machine::make_room_for(test.settings.concurrency, test.abilities.files_per_client).blame_input()?;
    let load = test.workload.load(&test.setup()).blame_input()?;
    let path = occasion.out.map_or_else(|| fresh_folder(&test.settings.workload), Ok).blame_input()?;
    // One moment in both clocks, so that the nodes' logs line up with the history.
    let started = Instant::now();
    let mut info = RunInfo::new(SystemTime::now(), occasion.command, occasion.repeat, test.settings.clone());
    info.scope = Some(scope(test, &load));
    info.knobs = test.knobs.clone();
    let folder = RunFolder::create(&path, info).blame_input()?;
    folder.write_json("plan.json", &test.schedule)?;
    folder.write_json(recipe::FILE, &test.recipe)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let alive = phases::attend(test, load, &folder, started, &occasion.stop, occasion.shows_progress);
    tokio::task::LocalSet::new().block_on(&runtime, alive)?;
    conclude(test, folder, occasion.shows_progress)
}

fn conclude(test: &Prepared, folder: RunFolder, shows_progress: bool) -> Result<Conclusion> {
    let history = History::read(folder.history(), Some(Format::Json)).map_err(located(&folder.history()))?;
    let checked = check_with_progress(&history, &*test.workload.checker(), &Options::default(), shows_progress)
        .or_doubt(&history)?;
    if test.workload.model().is_none() {
        keep_check(&folder, &checked.report)?;
    }
    let conclusion = judge_folder(folder, &history, &checked)?;
    write_pages(&conclusion, &history, &checked.report)?;
    conclusion.folder.write_json("results.json", &conclusion.results)?;
    let data = conclusion.folder.path.join("data");
    if conclusion.results.verdict == Verdict::Valid && data.exists() {
        std::fs::remove_dir_all(data)?;
    }
    Ok(conclusion)
}
