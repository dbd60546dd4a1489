//! What the clients do. To add a workload, write a file like `register.rs` and list it in `ALL`.

mod append;
mod clients;
mod config;
mod keys;
pub mod mapreduce;
mod register;

use crate::run::Run;
use anyhow::{Context, Result};
use checker::{History, Options, Report};
use futures_util::future::LocalBoxFuture;
use reports::Settings;
use tokio::time::Instant;

pub const ALL: [&Kind; 4] = [&append::KIND, &register::KIND, &config::KIND, &mapreduce::KIND];

pub struct Kind {
    pub name: &'static str,
    pub model: &'static str,
    /// How to judge a history, if `model` is not one of the checker's own.
    check: Option<Check>,
    /// A run in which one of these never succeeded proved nothing.
    pub functions: &'static [&'static str],
    /// It moves shards itself, so the nemesis must not.
    pub reconfigures: bool,
    pub make: fn(&Settings) -> Box<dyn Workload>,
}

type Check = fn(&History, &Options) -> Result<Report, checker::Error>;

pub trait Workload {
    /// Gets the system ready to serve: before the load, and again after the last healing.
    fn prepare<'a>(&'a self, run: &'a Run, deadline: Instant) -> LocalBoxFuture<'a, Result<()>>;
    /// Runs until `run.stop`.
    fn load<'a>(&'a self, run: &'a Run) -> LocalBoxFuture<'a, Result<()>>;
    /// Makes the final reads. The inner error says what could not be done by the deadline.
    fn finish<'a>(&'a self, run: &'a Run, deadline: Instant) -> LocalBoxFuture<'a, Result<Result<(), String>>>;
}

pub fn named(name: &str) -> Result<&'static Kind> {
    ALL.into_iter().find(|kind| kind.name == name).with_context(|| {
        format!("there is no workload {name:?}; the workloads are {}", ALL.map(|kind| kind.name).join(", "))
    })
}

pub fn check(history: &History, model: &str, options: &Options) -> Result<Report, checker::Error> {
    match ALL.iter().find(|kind| kind.model == model).and_then(|kind| kind.check) {
        Some(check) => check(history, options),
        None => checker::check(history, model.parse().map_err(checker::Error::Input)?, options),
    }
}
