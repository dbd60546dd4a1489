//! The part of a run in which processes are alive.

use super::checking::CheckProgress;
use super::clients::Clients;
use super::faults;
use crate::api::{Driver, Load, Purpose, Run, Site};
use crate::describe::{Prepared, aim};
use crate::support::terminal::escaped;
use anyhow::Result;
use checker::events::{DoubtKind, Ending, Notice, Observation};
use indicatif::{ProgressBar, ProgressStyle};
use nemesis::{Scene, Stop};
use reports::{RunFolder, Setup};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// How long the final reads are tried once it is known that they cannot all succeed.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);

/// How long recovery may take in a run that was stopped at an anomaly, and so has its verdict.
const TIMEOUT_AFTER_ANOMALY: Duration = Duration::from_secs(6);

/// When a planted bug has broken an invariant, clients get this long to show the harm, which makes a plainer report.
const TIME_FOR_HARM: Duration = Duration::from_secs(10);

/// A plan that was put off by less than this has kept to its times.
const NOTABLE_DELAY: Duration = Duration::from_millis(100);

/// A system gets at least this many times its longest failover to recover.
const FAILOVERS_PER_RECOVERY: u32 = 3;

/// How often the history is told which sites have been reached.
const SITES_INTERVAL: Duration = Duration::from_secs(1);

struct Phases<'a> {
    test: &'a Prepared,
    check: &'a CheckProgress,
    site: &'a Site,
    folder: &'a RunFolder,
    interrupt: &'a Stop,
    /// Its prefix names the phase.
    line: &'a ProgressBar,
    is_starting: Cell<bool>,
}

/// `started` is the moment from which the history's times count.
pub(super) fn site(test: &Prepared, folder: &RunFolder, data: &Path, started: std::time::Instant) -> Result<Site> {
    let mut site = Site::new(test.settings.clone(), Purpose::Test, data, &folder.logs(), &folder.history(), started)?;
    site.knobs = test.knobs.clone();
    let planned = test.faults.iter().filter(|fault| test.schedule.steps.iter().any(|step| step.fault == fault.name()));
    site.needs = planned.flat_map(|fault| fault.needs()).copied().collect();
    site.sites = test.watches_sites().then(|| nemesis::Sites::after(test.options.earlier_strikes.clone()));
    Ok(site)
}

/// Gives the phases this thread, for all their tasks.
pub(super) fn block_on(phases: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, phases)
}

/// Goes through the phases, and meanwhile notes crashes and keeps the history's file up to date and the logs short.
pub async fn run_all(
    test: &Prepared,
    load: Load,
    site: Site,
    folder: &RunFolder,
    check: &CheckProgress,
    interrupt: &Stop,
    shows_progress: bool,
) -> Result<()> {
    let site = &site;
    let line = &if shows_progress { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
    line.set_style(ProgressStyle::with_template("{elapsed:>3} {prefix}: {wide_msg}")?);
    line.set_prefix("starting");
    let phases = Phases { test, check, site, folder, interrupt, line, is_starting: Cell::new(true) };
    let housekeeping = async {
        loop {
            site.gauge.tick().await;
            if nemesis::simulation_obstacle().is_some() {
                return Ok(());
            }
            let so_far = site.recorder.so_far();
            line.set_message(escaped(format_args!("{}; {check}  {}", so_far.counts, so_far.latest_fault)));
            site.processes.bound_logs(check.has_anomaly() || so_far.has_findings || so_far.has_violations);
            if !phases.is_starting.get() {
                site.note_crashes();
            }
            site.recorder.flush()?;
        }
    };
    let outcome = tokio::select! {
        outcome = phases.go_through(load) => outcome,
        outcome = housekeeping => outcome,
    };
    if let Some(obstacle) = nemesis::simulation_obstacle() {
        site.doubt(DoubtKind::Harness, format!("the run cannot be simulated: {obstacle}"));
    }
    site.stop_nodes();
    line.finish_and_clear();
    outcome.and(site.recorder.flush())
}

impl Phases<'_> {
    async fn go_through(&self, load: Load) -> Result<()> {
        let cluster = tokio::select! {
            cluster = self.test.target.start(self.site) => cluster?,
            () = self.interrupt.wait() => return Ok(()),
        };
        if let Some(setup) = cluster.setup().await {
            reports::write_file(
                &self.site.logs.with_file_name(Setup::FILE),
                serde_json::to_string_pretty(&setup)? + "\n",
            )?;
        }
        self.site.sync_drives().await?;
        let run = &Run { site: self.site, cluster: &*cluster, stop: &self.interrupt.child() };
        let steps = async {
            match load {
                Load::Clients(generator) => {
                    let clients = Clients::new(generator, &self.test.settings, &*self.test.workload);
                    self.drive(run, &clients, &clients.workers.starting).await
                }
                Load::Driven(driver) => self.drive(run, &*driver, &Cell::default()).await,
            }
        };
        let watch = async {
            cluster.watch().await;
            std::future::pending::<Infallible>().await
        };
        let count_sites = async {
            loop {
                sleep(SITES_INTERVAL).await;
                self.site.note_sites().await;
            }
        };
        let outcome = tokio::select! {
            outcome = steps => outcome,
            never = watch => match never {},
            never = count_sites => never,
        };
        // The nodes go before their network does, so that none seems to have crashed.
        self.site.processes.retire_all();
        outcome
    }

    /// `starting` is the time that the clients have lost to starting again.
    async fn drive(&self, run: &Run<'_>, driver: &dyn Driver, starting: &Cell<Duration>) -> Result<()> {
        tokio::select! {
            started = driver.start(run) => started?,
            () = self.interrupt.wait() => return Ok(()),
        }
        self.is_starting.set(false);
        self.line.set_prefix("running");
        self.note_groups(run);
        self.site.note_sites().await;
        self.site.note(Notice::LoadStart {});
        let hosts = run.cluster.client_hosts();
        let scene = &faults::scene(self.test, run, &hosts);
        let plan_done = Stop::default();
        let faults = async {
            let followed = faults::inject(self.test, self.site, scene).await;
            plan_done.now();
            self.folder.write_json("plan.json", &followed)
        };
        let load = async { driver.load(run).await.inspect_err(|_| run.stop.now()) };
        let (loaded, stored, ending) = tokio::join!(load, faults, self.keep_time(run, scene, &plan_done, starting));
        loaded.and(stored)?;
        self.site.note(Notice::Healed {});
        self.recover_and_read(run, driver, ending).await?;
        // These come only now, since an earlier doubt would excuse a system that does not recover.
        if ending == Ending::TimeLimit {
            let misses = aim::misses(&self.test.options.common, &self.test.settings.nemesis, scene);
            misses.into_iter().for_each(|miss| self.site.note(miss));
        }
        run.cluster.last_look();
        self.site.note_sites().await;
        self.site.note_drives().await;
        self.site.note(Notice::Finish {});
        Ok(())
    }

    fn note_groups(&self, run: &Run<'_>) {
        let mut groups = BTreeMap::<u32, Vec<String>>::new();
        run.cluster.nodes().into_iter().for_each(|node| groups.entry(node.group).or_default().push(node.name));
        for (group, nodes) in groups {
            self.site.note(Observation::Group { group, nodes, name: run.cluster.group_name(group) });
        }
    }

    async fn keep_time(&self, run: &Run<'_>, scene: &Scene<'_>, plan_done: &Stop, starting: &Cell<Duration>) -> Ending {
        let began = Instant::now();
        let reading = self.site.gauge.reading();
        let options = &self.test.options;
        let pace = &scene.pace;
        let time_limit = async {
            pace.until_load_may_end(self.test.time_limit(), || self.test.schedule.has_untested_fault(scene)).await;
            // A step can outlast its planned time, and a saved plan is to be followed whole.
            if options.plan.is_some() && options.common.time_limit.is_none() {
                plan_done.wait().await;
            }
        };
        let ending = tokio::select! {
            biased;
            () = self.interrupt.wait() => Ending::Interrupt,
            () = run.stop.wait() => Ending::Failure,
            () = time_limit => Ending::TimeLimit,
            () = self.first_anomaly(), if options.common.stop_on_anomaly => Ending::Anomaly,
        };
        run.stop.now();
        self.line.set_prefix("healing");
        let client_seconds = began.elapsed().as_secs_f64() * self.test.settings.concurrency as f64;
        let starting = starting.get().as_secs_f64() / client_seconds.max(1e-3);
        if pace.delay() > NOTABLE_DELAY {
            self.site.note(Notice::Delay { seconds: pace.delay().as_secs_f64() });
        }
        self.site.note(Notice::LoadEnd { ending, machine: self.site.gauge.since(reading), starting });
        ending
    }

    async fn first_anomaly(&self) {
        let is_planted = self.test.settings.plant.is_some();
        let mut violated = None;
        while !self.check.has_anomaly() {
            let so_far = self.site.recorder.so_far();
            // A crash may be all that shows of a planted bug so far, and it does not count as a catch.
            if !is_planted && (so_far.has_findings || so_far.has_violations) {
                return;
            }
            if so_far.has_violations && violated.get_or_insert_with(Instant::now).elapsed() >= TIME_FOR_HARM {
                return;
            }
            sleep(Duration::from_millis(25)).await;
        }
    }

    async fn recover_and_read(&self, run: &Run<'_>, driver: &dyn Driver, ending: Ending) -> Result<()> {
        let is_hurried = ending == Ending::Anomaly;
        let failovers = FAILOVERS_PER_RECOVERY * self.site.failovers.longest().unwrap_or_default();
        let timeout = if is_hurried { TIMEOUT_AFTER_ANOMALY } else { self.test.recovery().max(failovers) };
        let reading = self.site.gauge.reading();
        let deadline = std::time::Instant::now() + timeout;
        driver.recover(run, timeout).await;
        let unsettled = tokio::select! {
            settled = run.cluster.settle(deadline) => settled.err(),
            problem = self.site.until_host_is_lost() => Some(problem),
        };
        self.line.set_prefix("final reads");
        self.site.recorder.begin_final_reads();
        let unread = driver.finish(run, if unsettled.is_some() { SHORT_TIMEOUT } else { timeout }).await?;

        let is_the_clients_doing = self.site.recorder.so_far().has_broken_client && unsettled.is_none();
        let Some(problem) = unsettled.or(unread) else { return Ok(()) };
        let explanation = format!("{} s after the last fault was healed, {problem}.", timeout.as_secs());
        if is_hurried {
            self.site.remark(format!("{explanation} The run did not wait longer."));
        } else if is_the_clients_doing {
            self.site.doubt(DoubtKind::Client, explanation);
        } else if self.site.recorder.so_far().has_doubts {
            // The harness may be the cause, as when a fault could not be healed.
            self.site.doubt(DoubtKind::Harness, explanation);
        } else {
            self.site.standstill(explanation, Vec::new(), reading);
        }
        Ok(())
    }
}
