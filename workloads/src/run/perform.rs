//! From a prepared test to its results.

use super::analysis::{self, AnalyzedRun, EventSummary, joined};
use super::checking::{CheckProgress, SAVED_CHECK, UnknownOnFailure, unwinding, with_progress};
use super::folders::{fresh_folder, remove_folder};
use super::tail::OpenForWriting;
use super::{phases, simulated};
use crate::api::{Load, Site};
use crate::describe::{Prepared, TestOptions};
use crate::support::error::{OrBadInput, in_file};
use crate::support::load;
use anyhow::Result;
use checker::Verdict;
use nemesis::{Ability, Simulation, Stop};
use reports::{RunFolder, RunInfo, Scope};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

/// A longer run does not end by taking its whole history into memory, unless that is tiny.
const SOAK: Duration = Duration::from_secs(5 * 60);
const WHOLE_SOAK_BYTES: u64 = 2 << 20;

/// What differs between runs of one test.
pub struct Invocation {
    /// The command line as it was typed.
    pub command: String,
    /// How to run the same test with the same seed.
    pub repeat: String,
    pub out: Option<PathBuf>,
    /// Ends the run early, as Ctrl-C does.
    pub stop: Stop,
    pub shows_progress: bool,
    pub replay: Option<simulated::Replay>,
}

fn scope(test: &Prepared, load: &Load) -> Scope {
    let setup = test.setup();
    let mut scope = Scope::default();
    scope.functions = test.workload.functions().into_iter().filter(|f| setup.supports(f)).collect();
    scope.model = test.workload.model();
    scope.consistency = test.consistency();
    scope.exclusive = setup.locks.exclusive;
    scope.paced = matches!(load, Load::Clients(_));
    scope.sharded = test.abilities.allows.contains(&Ability::Shards);
    scope.marks = test.abilities.instruments.marks.clone();
    scope.faults = test.faults.iter().map(|fault| fault.name().into()).collect();
    scope.tentative_faults = test.tentative_faults();
    scope.impossible_faults = test.impossible_faults.clone();
    scope.fault_knobs =
        test.abilities.knobs.iter().filter(|knob| knob.is_fault).map(|knob| knob.name.clone()).collect();
    scope.invariants = test.abilities.instruments.invariants.clone();
    scope
}

pub fn perform(test: &Prepared, invocation: Invocation) -> Result<AnalyzedRun> {
    load::make_room_for(test.settings.concurrency, test.abilities.files_per_client).or_bad_input()?;
    let load = test.workload.load(&test.setup()).or_bad_input()?;
    let path = invocation.out.clone().map_or_else(|| fresh_folder(&test.settings.workload), Ok).or_bad_input()?;
    // One moment in both clocks, so that the nodes' logs line up with the history.
    let started = Instant::now();
    let time_of_day = if test.settings.simulate { Simulation::start_time() } else { SystemTime::now() };
    let mut info =
        RunInfo::new(time_of_day, invocation.command.clone(), invocation.repeat.clone(), test.settings.clone());
    info.scope = Some(scope(test, &load));
    info.knobs = test.knobs.clone();
    let folder = RunFolder::create(&path, info).or_bad_input()?;
    folder.write_json("plan.json", &test.schedule)?;
    folder.write_json(TestOptions::FILE, &test.options)?;

    let data = folder.path.join("data");
    let run = if test.settings.simulate {
        simulated::simulate(&folder, &invocation.stop, invocation.shows_progress, invocation.replay.as_ref())?;
        analysis::judge(folder, test.workload.checker(), invocation.shows_progress)?
    } else {
        run_and_check(test, load, phases::site(test, &folder, &data, started)?, folder, &invocation)?
    };
    if test.workload.model().is_none() {
        run.folder.write_json(SAVED_CHECK, &run.report)?;
    }
    run.write_pages(None)?;
    run.folder.write_json("results.json", &run.results)?;
    if run.results.verdict == Verdict::Valid {
        remove_folder(&data)?;
    }
    Ok(run)
}

/// While this thread drives the run, two others follow it: one checks its history, and one summarises its events.
fn run_and_check(
    test: &Prepared,
    load: Load,
    site: Site,
    folder: RunFolder,
    invocation: &Invocation,
) -> Result<AnalyzedRun> {
    let checker = UnknownOnFailure(test.workload.checker());
    let options = analysis::options(&folder);
    let progress = CheckProgress::default();
    let (judged, summary) = std::thread::scope(|threads| {
        let writing = OpenForWriting::default();
        let for_checker = writing.follow(&folder.history())?;
        let (following, events) = site.recorder.follow();
        let checking = threads.spawn(|| {
            let mut stream = analysis::stream(&checker, &options).spooling_in(&folder.path);
            if test.time_limit() > SOAK {
                stream = stream.whole_up_to(WHOLE_SOAK_BYTES);
            }
            unwinding(|| {
                stream.follow(for_checker, |stream| drop(progress.update(stream)))?;
                stream.finish()
            })
        });
        let summarising = threads.spawn(|| EventSummary::of(&folder, events.map(Ok), folder.path.clone()));

        phases::block_on(phases::run_all(
            test,
            load,
            site,
            &folder,
            &progress,
            &invocation.stop,
            invocation.shows_progress,
        ))?;
        drop(following);
        drop(writing);
        anyhow::Ok(with_progress(&progress, &options, invocation.shows_progress, |_| {
            (joined(checking), joined(summarising))
        }))
    })?;
    let judged = judged.map_err(in_file(&folder.history()))?;
    AnalyzedRun::new(folder, summary?, judged)
}
