//! Compares a benchmark with an earlier one, and decides what is a regression.

use super::args::{Args, BenchTarget};
use anyhow::{Context, Result, ensure};
use reports::{Change, Measurement, median, parse_json};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;

/// An outage is measured by probes that are 10 ms apart, so a smaller difference than this means nothing.
const OUTAGE_SLACK_MS: f64 = 25.0;

/// What is needed of `results.json`. The first release wrote no `load` and no `client_processes`.
#[derive(Deserialize)]
pub struct Baseline {
    load: Option<String>,
    results: Vec<Earlier>,
}

#[derive(Deserialize)]
struct Earlier {
    target: String,
    concurrency: usize,
    client_processes: Option<usize>,
    ops_per_second: f64,
    latency_ms: Latency,
    #[serde(default)]
    without_service_ms: BTreeMap<String, Vec<f64>>,
}

#[derive(Deserialize)]
struct Latency {
    p50: f64,
}

impl Baseline {
    /// Refuses a baseline that has nothing to compare with, before any time goes to measuring.
    pub fn read(folder: &Path, args: &Args, targets: &[BenchTarget]) -> Result<Baseline> {
        let path = if folder.is_file() { folder.into() } else { folder.join("results.json") };
        let read = || {
            let baseline: Baseline = parse_json(&std::fs::read(&path)?).context("it is not a benchmark's results")?;
            if let Some(load) = baseline.load.as_ref().filter(|load| **load != args.describe()) {
                anyhow::bail!("its load was {load}, and this one is {}", args.describe());
            }
            let mut planned = targets.iter().flat_map(|benched| args.sweep(&benched.label));
            ensure!(
                planned.any(|measured| baseline.find(&measured).is_some()),
                "it has none of these targets with these numbers of clients and processes"
            );
            Ok(baseline)
        };
        read().with_context(|| format!("cannot use the baseline {}", path.display()))
    }

    fn find(&self, measured: &Measurement) -> Option<&Earlier> {
        self.results.iter().filter(|earlier| earlier.ops_per_second > 0.0).find(|earlier| {
            let has_same_clients = earlier.concurrency == measured.concurrency
                && earlier.client_processes.unwrap_or(1) == measured.processes;
            earlier.target == measured.target && has_same_clients
        })
    }

    /// At a fixed rate the throughput says little, so the median latency is compared too.
    pub fn changes(&self, measured: &Measurement, args: &Args) -> Vec<Change> {
        let Some(earlier) = self.find(measured) else { return Vec::new() };
        let tolerance = f64::from(args.tolerance) / 100.0;
        let has_risen = |before: f64, now: f64| now > before * (1.0 + tolerance);
        let change = |figure: &str, before, now, regression| Change {
            target: measured.target.clone(),
            concurrency: measured.concurrency,
            client_processes: measured.processes,
            figure: figure.into(),
            before,
            now,
            regression,
        };
        let (before, now) = (earlier.ops_per_second, measured.ops_per_second());
        let mut changes = vec![change("ops_per_second", before, now, now < before * (1.0 - tolerance))];
        if args.rate > 0.0 {
            let (before, now) = (earlier.latency_ms.p50, measured.total.latency.percentiles().p50);
            changes.push(change("p50_ms", before, now, has_risen(before, now)));
        }
        for (kind, times) in measured.outages_by_kind() {
            let Some(before) = earlier.without_service_ms.get(kind).filter(|before| !before.is_empty()) else {
                continue;
            };
            let (before, now) = (median(before), median(&times));
            let is_worse = has_risen(before, now) && now - before > OUTAGE_SLACK_MS;
            changes.push(change(&format!("{kind}_ms"), before, now, is_worse));
        }
        changes
    }

    /// What a reader must know of the comparison.
    pub fn caveats(&self, measurements: &[Measurement]) -> Vec<String> {
        let unmatched = measurements.iter().filter(|measured| self.find(measured).is_none());
        let mut caveats: Vec<String> =
            unmatched.map(|measured| format!("The baseline lacks {}.", measured.subject())).collect();
        caveats.extend(self.load.is_none().then(|| "The baseline does not say what its load was.".into()));
        caveats
    }
}
