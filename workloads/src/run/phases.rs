//! The part of a run in which processes are alive.

use super::args::Test;
use crate::recorder::Recorder;
use crate::target::{Cluster, Purpose, Site};
use crate::workload;
use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use nemesis::{Links, Processes, Stage, Stop};
use reports::{RunFolder, Settings};
use serde_json::json;
use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// After the last healing, everything must serve within this time.
const RECOVERY: Duration = Duration::from_secs(30);

/// What a workload works with.
pub struct Run<'a> {
    pub settings: &'a Settings,
    pub site: &'a Site,
    pub cluster: &'a dyn Cluster,
    /// Ends the load and the faults.
    pub stop: &'a Stop,
}

pub async fn perform(test: &Test, folder: &RunFolder, started: std::time::Instant, stop: Stop) -> Result<()> {
    let site = Site {
        purpose: Purpose::Test,
        data: std::path::absolute(folder.path.join("data"))?,
        logs: std::path::absolute(folder.logs())?,
        processes: Processes::new(&folder.logs())?,
        links: Links::default(),
        recorder: Recorder::create(&folder.history(), started)?,
    };
    let (phase, line) = (Cell::new("starting"), ProgressBar::new_spinner());
    line.set_style(ProgressStyle::with_template("{elapsed:>3} {prefix}: {wide_msg}")?);
    let attend = async {
        loop {
            sleep(Duration::from_millis(100)).await;
            line.set_prefix(phase.get());
            line.set_message(site.recorder.status());
            if phase.get() != "starting" {
                site.note_crashes();
            }
            site.recorder.flush()?;
        }
    };
    let outcome = tokio::select! {
        outcome = phases(test, folder, &site, &stop, &phase) => outcome,
        failure = attend => failure,
    };
    site.processes.retire_all();
    site.note_crashes();
    line.finish_and_clear();
    outcome.and(site.recorder.flush())
}

async fn phases(test: &Test, folder: &RunFolder, site: &Site, stop: &Stop, phase: &Cell<&str>) -> Result<()> {
    let cluster = tokio::select! {
        cluster = test.target.start(site, &test.settings) => cluster?,
        () = stop.wait() => return Ok(()),
    };
    let run = &Run { settings: &test.settings, site, cluster: &*cluster, stop };
    let workload = (test.workload.make)(&test.settings);
    let record = |f: &str, value| site.recorder.note("nemesis", f, value);
    let stage = Stage {
        system: &*cluster,
        processes: &site.processes,
        links: &site.links,
        clients: &cluster.client_hosts(),
        record: &record,
        stop,
    };
    let steps = async {
        workload.prepare(run, Instant::now() + RECOVERY).await?;
        phase.set("running");
        let clock = async {
            tokio::select! {
                _ = stop.until(Instant::now() + Duration::from_secs_f64(test.settings.time_limit_seconds)) => {}
                () = first_anomaly(folder, test.workload.model), if test.stop_on_anomaly => {}
            }
            stop.now();
            phase.set("healing");
        };
        tokio::join!(workload.load(run), stage.perform(&test.plan), clock).0?;
        site.recorder.note("harness", "healed", json!({}));
        let deadline = Instant::now() + RECOVERY;
        workload.prepare(run, deadline).await?;
        let settled = cluster.settle(deadline).await;
        phase.set("final reads");
        let deadline = Instant::now() + if settled.is_ok() { RECOVERY } else { Duration::from_secs(2) };
        let final_reads = workload.finish(run, deadline).await?;
        // A fault that could not be healed, or a client that never worked, is not the system's doing.
        let excused = site.recorder.has_doubts() || (settled.is_ok() && site.recorder.counts().ok == 0);
        if let Err(problem) = settled.and(final_reads) {
            site.recorder.finding(
                if excused { "doubt" } else { "no-progress" },
                format!("{} s after the last fault was healed, {problem}.", RECOVERY.as_secs()),
            );
        }
        site.recorder.note("harness", "finish", json!({}));
        Ok(())
    };
    let watch = async {
        cluster.watch().await;
        std::future::pending::<Infallible>().await
    };
    tokio::select! {
        outcome = steps => outcome,
        never = watch => match never {},
    }
}

/// Any start of a history is a history: what is still open merely has an unknown outcome.
async fn first_anomaly(folder: &RunFolder, model: &'static str) {
    let mut pause = Duration::from_secs(2);
    loop {
        sleep(pause).await;
        let (path, began) = (folder.history(), Instant::now());
        let check = move || {
            let mut options = checker::Options::default();
            options.limits.timeout = Duration::from_secs(2);
            workload::check(&checker::History::read(path, None)?, model, &options)
        };
        if matches!(tokio::task::spawn_blocking(check).await, Ok(Ok(report)) if !report.anomalies.is_empty()) {
            return;
        }
        pause = pause.max(began.elapsed() * 10);
    }
}
