//! A test as a value.

use super::analysis::joined;
use super::perform::{Invocation, perform};
use crate::api::{Target, Workload};
use crate::describe::{Prepared, SavedPlan, Suite, TestOptions};
use crate::support::terminal;
use anyhow::Result;
use nemesis::{Fault, Stop};
use reports::Results;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// A target, a workload, faults and limits. What is not set has the default of the flag of the same name.
#[derive(Clone)]
#[must_use = "a test does nothing until it is run"]
pub struct Test {
    suite: Suite,
    options: TestOptions,
    plan: Option<PathBuf>,
    out: Option<PathBuf>,
    has_own_parts: bool,
}

/// A part of a test: a name, or a value of your own. Each converts into it.
pub struct Part<T: ?Sized> {
    name: String,
    own: Option<Arc<T>>,
}

impl<T: ?Sized> From<&str> for Part<T> {
    fn from(name: &str) -> Part<T> {
        Part { name: name.into(), own: None }
    }
}

impl<T: ?Sized> From<String> for Part<T> {
    fn from(name: String) -> Part<T> {
        Part { name, own: None }
    }
}

impl From<&Path> for Part<dyn Target> {
    fn from(file: &Path) -> Self {
        Part { name: file.to_string_lossy().into(), own: None }
    }
}

impl From<PathBuf> for Part<dyn Target> {
    fn from(file: PathBuf) -> Self {
        file.as_path().into()
    }
}

impl<T: Target + 'static> From<T> for Part<dyn Target> {
    fn from(target: T) -> Self {
        Part { name: target.name().into(), own: Some(Arc::new(target)) }
    }
}

impl<T: Workload + 'static> From<T> for Part<dyn Workload> {
    fn from(workload: T) -> Self {
        Part { name: workload.name().into(), own: Some(Arc::new(workload)) }
    }
}

impl Test {
    /// A test of `"shardkv"`, a preset, a TOML file, or a [`Target`] of your own.
    pub fn new(target: impl Into<Part<dyn Target>>) -> Test {
        let Part { name, own } = target.into();
        let has_own_parts = own.is_some();
        let mut suite = Suite::builtin();
        suite.added_targets.extend(own);
        let mut options = TestOptions::default();
        options.common.target.name = Some(name);
        Test { suite, options, plan: None, out: None, has_own_parts }
    }

    /// A workload's name, or a [`Workload`] of your own.
    pub fn workload(mut self, workload: impl Into<Part<dyn Workload>>) -> Test {
        let Part { name, own } = workload.into();
        self.has_own_parts |= own.is_some();
        self.suite.added_workloads.extend(own);
        self.options.workload = Some(name);
        self
    }

    /// Adds faults by name, or `"all"`, or `"none"`.
    pub fn faults(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Test {
        self.options.faults.extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds a [`Fault`] of your own.
    pub fn fault(mut self, fault: impl Fault + 'static) -> Test {
        self.has_own_parts = true;
        self.options.faults.push(fault.name().into());
        self.suite = self.suite.fault(fault);
        self
    }

    /// Follows a saved, perhaps edited, `plan.json` in place of drawing a plan.
    pub fn plan(mut self, file: impl Into<PathBuf>) -> Test {
        self.plan = Some(file.into());
        self
    }

    /// Sets one of a target file's variables.
    pub fn set(mut self, name: &str, value: impl ToString) -> Test {
        self.options.common.target.variables.set.push((name.into(), value.to_string()));
        self
    }

    /// The level or levels that the history is held to. What a database is asked for is its variable `isolation`.
    pub fn consistency(mut self, levels: impl Into<checker::Levels>) -> Test {
        self.options.common.consistency = Some(levels.into());
        self
    }

    /// Makes it an anomaly for two clients to hold a lock at once.
    pub fn exclusive(mut self) -> Test {
        self.options.common.exclusive = true;
        self
    }

    /// Fixes one of the limits and shares that the seed otherwise draws.
    pub fn knob(mut self, name: &str, value: u64) -> Test {
        self.options.common.knobs.push((name.into(), value));
        self
    }

    /// Has the seed leave some features out and turn others up.
    pub fn swarm(mut self) -> Test {
        self.options.swarm = true;
        self
    }

    /// How long the load lasts.
    pub fn time_limit(mut self, limit: Duration) -> Test {
        self.options.common.time_limit = Some(limit);
        self
    }

    /// The usual time from one fault to the next.
    pub fn fault_interval(mut self, interval: Duration) -> Test {
        self.options.common.fault_interval = interval;
        self
    }

    /// How many clients there are.
    pub fn concurrency(mut self, clients: usize) -> Test {
        self.options.common.concurrency = clients;
        self
    }

    /// Operations a second, from all clients together, or 0 for no limit.
    pub fn rate(mut self, rate: impl Into<f64>) -> Test {
        self.options.common.rate = rate.into();
        self
    }

    /// Fixes the fault plan and each client's operations, but not the timing.
    pub fn seed(mut self, seed: u64) -> Test {
        self.options.seed = Some(seed);
        self
    }

    /// Whether shard moves, or the target's own reconfiguration, run beside the faults.
    pub fn reconfigure(mut self, reconfigure: bool) -> Test {
        self.options.common.reconfigure = reconfigure;
        self
    }

    /// Whether crashes are also aimed at the sites of the nodes' programs, as they are by default.
    pub fn sites(mut self, sites: bool) -> Test {
        self.options.common.sites = sites;
        self
    }

    /// How many groups shardkv has, and how many voters each of them.
    #[cfg(feature = "store")]
    pub fn shape(mut self, groups: u32, replicas: u64) -> Test {
        self.options.common.target.shape.groups = groups;
        self.options.common.target.shape.replicas = replicas;
        self
    }

    /// Runs the nodes on these real hosts, as `--nodes` does.
    pub fn hosts(mut self, hosts: impl IntoIterator<Item = impl Into<String>>) -> Test {
        self.options.common.target.hosts.names = hosts.into_iter().map(Into::into).collect();
        self
    }

    /// Switches on one of the target's deliberate bugs.
    pub fn plant(mut self, bug: &str) -> Test {
        self.options.plant = Some(bug.into());
        self
    }

    /// Checks during the run too, and winds it up at the first anomaly.
    pub fn stop_on_anomaly(mut self) -> Test {
        self.options.common.stop_on_anomaly = true;
        self
    }

    /// The run folder, which must not hold a run yet. The default is a new one under `runs`.
    pub fn out(mut self, folder: impl Into<PathBuf>) -> Test {
        self.out = Some(folder.into());
        self
    }

    /// Runs the test, on a thread of its own. An error means that there is no verdict at all.
    pub fn run(&self) -> Result<Results> {
        let options =
            TestOptions { plan: self.plan.as_deref().map(SavedPlan::read).transpose()?, ..self.options.clone() };
        let test = Prepared::new(&options, &self.suite)?;
        let repeat = match self.has_own_parts {
            true => format!("the same test, with .seed({})", test.settings.seed),
            false => test.repeat_command("shardquake"),
        };
        let invocation = Invocation {
            command: terminal::command_line(),
            repeat,
            out: self.out.clone(),
            stop: Stop::default(),
            shows_progress: false,
            replay: None,
        };
        // The caller may be inside a runtime, and a second one cannot start there.
        Ok(std::thread::scope(|scope| joined(scope.spawn(|| perform(&test, invocation))))?.results)
    }
}
