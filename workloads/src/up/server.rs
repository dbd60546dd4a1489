//! `shardquake up`.

use super::faults::Faults;
use super::folder::{Folder, Name};
use super::news::News;
use super::requests::Requests;
use crate::api::{Purpose, Run, Seat, Site};
use crate::describe::{Prepared, Suite, TestOptions};
use crate::run::empty_folder;
use crate::support::error::OrBadInput;
use crate::support::exit::{self, Exit};
use crate::support::{load, terminal};
use crate::targets::TargetOptions;
use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nemesis::{Fault, Stop};
use std::cell::Cell;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;
use tokio::net::UnixListener;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    target: TargetOptions,
    /// Equip the nodes for only these faults, since a disk and a clock of their own cost speed and take rights [default: all that the target takes]
    #[arg(long = "nemesis", value_name = "LIST", value_delimiter = ',')]
    faults: Vec<String>,
    /// For a target whose nodes depend on it, as Maelstrom's do [default: the target's first]
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,
    /// Run the target with one deliberate bug; `bugs --list` names them
    #[arg(long, value_name = "BUG")]
    plant: Option<String>,
    /// Keep the logs, the data and the history in this folder [default: they are deleted]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    name: Name,
}

struct Server {
    test: Prepared,
    name: Name,
    offered: Vec<Arc<dyn Fault>>,
    site: Site,
    news: News,
    stop: Stop,
}

pub fn main(Args { target, faults, workload, plant, out, name }: Args, suite: &Suite) -> Result<Exit> {
    let mut options = TestOptions { workload, faults, plant, ..TestOptions::default() };
    options.common.target = target;
    let test = Prepared::new(&options, suite).or_bad_input()?;
    let is_asked = |fault: &&Arc<dyn Fault>| {
        options.faults.is_empty() || options.faults.iter().any(|name| [fault.name(), "all"].contains(&name.trim()))
    };
    let offered: Vec<_> = test.faults.iter().filter(is_asked).cloned().collect();
    load::make_room_for(test.settings.concurrency, test.abilities.files_per_client).or_bad_input()?;

    let (folder, listener) = Folder::claim(&name).or_bad_input()?;
    exit::enter_sandbox(test.abilities.uses_namespaces)?;
    let stop = exit::stop_on_interrupt("Healing, and taking the cluster down.")?;
    let kept = out.map(|out| empty_folder(Some(&out), "up")).transpose().or_bad_input()?;
    let [data, logs, history] =
        ["data", "nodes", "history.jsonl"].map(|part| kept.as_ref().unwrap_or(&folder.path).join(part));
    // No knobs are drawn, since those make clients misbehave on purpose.
    let mut site = Site::new(test.settings.clone(), Purpose::Test, &data, &logs, &history, Instant::now())?;
    site.needs = offered.iter().flat_map(|fault| fault.needs()).copied().collect();
    let server = Server { news: News::of(&history)?, test, name, offered, site, stop };

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    listener.set_nonblocking(true)?;
    tokio::task::LocalSet::new().block_on(&runtime, async { server.run(UnixListener::from_std(listener)?).await })?;
    Ok(Exit::Valid)
}

impl Server {
    async fn run(&self, listener: UnixListener) -> Result<()> {
        let (site, is_up) = (&self.site, Cell::new(false));
        let housekeeping = async {
            loop {
                site.gauge.tick().await;
                site.processes.bound_logs(site.recorder.so_far().has_findings);
                if is_up.get() {
                    site.note_crashes();
                    site.recorder.flush().and_then(|()| self.news.print())?;
                }
            }
        };
        let outcome = tokio::select! {
            outcome = self.start_and_serve(listener, &is_up) => outcome,
            failure = housekeeping => failure,
        };
        site.stop_nodes();
        outcome.and(site.recorder.flush()).and_then(|()| self.news.print())
    }

    async fn start_and_serve(&self, listener: UnixListener, is_up: &Cell<bool>) -> Result<()> {
        let Server { test, site, stop, .. } = self;
        terminal::tell(format_args!("Starting {}. The logs are in {}.", test.target.name(), site.logs.display()));
        let cluster = tokio::select! {
            cluster = test.target.start(site) => cluster?,
            () = stop.wait() => return Ok(()),
        };
        site.sync_drives().await?;
        // Faults know of a client's host only once a session has been opened there.
        drop(cluster.open(&Seat::new(&*cluster, 0)));
        let run = &Run { site, cluster: &*cluster, stop };
        let (faults, orders) = Faults::new(test, run, &self.offered);
        let requests = Requests { run, faults: &faults, news: &self.news, operations: Cell::new(0) };
        terminal::print(requests.nodes().await.join("\n"))?;
        terminal::print(self.what_to_type(&Seat::new(&*cluster, 0).node, &faults.names()))?;
        is_up.set(true);

        let watch = async {
            cluster.watch().await;
            std::future::pending::<Infallible>().await
        };
        let outcome = tokio::select! {
            () = faults.perform(orders) => Ok(()),
            failure = accept(&listener, &requests) => failure,
            never = watch => match never {},
        };
        // The nodes go before their network does, so that none seems to have crashed.
        site.processes.retire_all();
        outcome
    }

    fn what_to_type(&self, node: &str, faults: &str) -> String {
        let (cluster, data) = (self.name.command(), self.site.data.display());
        let functions = self.test.workload.functions().join(", ");
        let examples = [
            ("status".into(), "show the nodes and the faults in force".into()),
            (format!("shell {node} [COMMAND]"), "open a shell on a node, or run a command".into()),
            ("op F [VALUE] --key KEY".into(), format!("make one operation, such as {functions}")),
            (format!("fault NAME [VARIANT] --node {node}"), format!("apply one of {faults}")),
            ("heal".into(), "heal every fault".into()),
            ("down".into(), "take it all down, as Ctrl-C here does".into()),
        ];
        let lines = examples.map(|(words, purpose): (String, String)| format!("  {cluster} {words:32}  {purpose}"));
        format!("\nThe cluster is up, with its data in {data}. In another terminal:\n\n{}\n", lines.join("\n"))
    }
}

/// Returns only if the socket fails.
async fn accept(listener: &UnixListener, requests: &Requests<'_>) -> Result<()> {
    let mut connections = FuturesUnordered::new();
    loop {
        tokio::select! {
            connection = listener.accept() => connections.push(requests.serve(connection?.0)),
            Some(()) = connections.next() => {}
        }
    }
}
