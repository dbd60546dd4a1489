//! A machine whose calls are carried to an agent.

use super::connection::Connection;
use super::login::SshHost;
use super::pipes;
use super::protocol::{Deferred, Hello, Incarnation, NetworkFaults, Order, Request};
use crate::machine::calls::{Backend, Call, Control, Down};
use crate::machine::network::links::{Effect, Links};
use crate::machine::process::program::Program;
use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::Value;
use std::cell::Cell;
use std::fs::File;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::{Rc, Weak};
use std::time::Duration;

/// How often a host's rules are brought into line with the run's links.
const TICK: Duration = Duration::from_millis(10);
const NO_SILENCE: &str =
    "closed its connections at a power cut, since its host cannot fall silent without the right to run nft";
const LOG_GAP: &str = "logged more than its link could carry, so part of its log was neither kept nor searched";

/// What only a [`Machine`](crate::Machine) on a real host has.
pub struct Remote {
    name: String,
    login: SshHost,
    hello: Hello,
    pub(crate) connection: Rc<Connection>,
    incarnation: Cell<Incarnation>,
    /// The id of the node's first process. `None` while the node is down.
    first: Cell<Option<u32>>,
    is_loss_reported: Cell<bool>,
    lacks_silence: Cell<bool>,
}

impl Remote {
    /// Also gives the node's folder and its address.
    pub(crate) async fn connect(name: &str, host: &SshHost) -> Result<(Remote, PathBuf, Ipv4Addr)> {
        let connection = Rc::new(Connection::open(host)?);
        let hello = connection.hello().await?;
        let address = host.address.or(hello.address).with_context(|| {
            format!("ssh did not reach {0} at an IPv4 address; give one as {0}=ADDRESS", host.destination)
        })?;
        let folder = hello.folder.join("data").join(name);
        connection.ask(Request::Open { folder: folder.clone(), address }).await?;
        let (incarnation, first, is_loss_reported, lacks_silence) = Default::default();
        let (name, login) = (name.into(), host.clone());
        let remote = Remote { name, login, hello, connection, incarnation, first, is_loss_reported, lacks_silence };
        Ok((remote, folder, address))
    }

    /// The host, as `ssh` takes it.
    pub fn host(&self) -> &str {
        &self.connection.host
    }

    /// Where the host has its copy of this program.
    pub fn own_program(&self) -> &Path {
        &self.hello.program
    }

    /// A folder on the host for the files that the node needs, outside the node's own.
    pub fn uploads(&self) -> PathBuf {
        self.hello.folder.join("here")
    }

    /// The address from which the host sees us come, if that is an IPv4 address.
    pub fn controller(&self) -> Option<Ipv4Addr> {
        self.hello.controller
    }

    /// Has what the host gets from the other nodes obey `links`, or says why it cannot. `peers` are all the nodes'
    /// names and addresses. Call it inside a `tokio::task::LocalSet`.
    pub async fn join_network(&self, links: &Links, peers: &[(String, Ipv4Addr)], faults: NetworkFaults) -> Result<()> {
        let addresses = peers.iter().map(|&(_, address)| address).collect();
        let has_firewall = self.connection.ask(Request::JoinNetwork { peers: addresses, faults }).await?;
        self.lacks_silence.set(faults.silences && has_firewall != true);
        let connection = Rc::downgrade(&self.connection);
        tokio::task::spawn_local(follow_links(connection, links.clone(), self.name.clone(), peers.into()));
        Ok(())
    }

    /// Fails if something has begun to listen on the host, and none of it is among the node's processes.
    pub async fn check_server(&self) -> Result<()> {
        self.connection.ask(Request::CheckServer).await.map(drop)
    }

    /// Has the host run a command if we go away before we [withdraw](Remote::withdraw) it. One that names the id of
    /// the node's process is withdrawn when the node is killed.
    pub fn defer(&self, name: &str, program: Program, names_pid: bool) {
        self.connection.tell(Order::Defer(name.into(), Some(Deferred { program, names_pid })));
    }

    /// Takes back what was [deferred](Remote::defer) under this name.
    pub fn withdraw(&self, name: &str) {
        self.connection.tell(Order::Defer(name.into(), None));
    }

    /// Why orders could not be followed, since the last call.
    pub(crate) fn take_failures(&self) -> Vec<String> {
        let failures = std::mem::take(&mut self.connection.inbox().failures);
        failures.into_iter().map(|cause| format!("on {}, {cause}", self.host())).collect()
    }

    pub(crate) fn remarks(&self) -> Vec<String> {
        let remarks = [(self.lacks_silence.get(), NO_SILENCE), (self.connection.inbox().has_log_gap, LOG_GAP)];
        remarks.into_iter().filter(|&(holds, _)| holds).map(|(_, remark)| remark.into()).collect()
    }

    /// Holds up the run until the agent has followed all orders so far, or is lost.
    pub(crate) fn wait_for_orders(&self) {
        let _ = self.connection.ask_and_wait(Request::Ping);
    }

    /// Holds up the run until the last of the log has come, after [`Remote::hang_up`].
    pub(crate) fn wait_for_log(&self) {
        self.connection.wait_for_end();
    }

    /// An `ssh` command that runs the program in the node's folder, beside the agent.
    pub(crate) fn login(&self, folder: &Path, program: &Program, wants_terminal: bool) -> Result<Command> {
        self.login.command_in(folder, program, wants_terminal)
    }
}

/// Tells the host of each change to the links into `node`, and counts the packets that have met them there.
async fn follow_links(connection: Weak<Connection>, links: Links, node: String, peers: Vec<(String, Ipv4Addr)>) {
    let mut told = Vec::new();
    while let Some(connection) = connection.upgrade() {
        let effects = peers.iter().map(|(peer, address)| (*address, links.effect(peer, &node)));
        let effects: Vec<_> = effects.filter(|(_, effect)| *effect != Effect::default()).collect();
        if effects != told {
            connection.tell(Order::Links(effects.clone()));
            told = effects;
        }
        let met = std::mem::take(&mut connection.inbox().met);
        for (peer, _) in peers.iter().filter(|(_, address)| met.contains(address)) {
            links.cross(links.host(peer), links.host(&node), 0);
        }
        drop(connection);
        tokio::time::sleep(TICK).await;
    }
}

#[async_trait(?Send)]
impl Backend for Remote {
    fn call_and_wait(&self, call: Call) -> Result<Value> {
        self.connection.ask_and_wait(Request::Call(call))
    }

    async fn call(&self, call: Call) -> Result<Value> {
        self.connection.ask(Request::Call(call)).await
    }

    async fn run(&self, program: Program, timeout: Duration) -> Result<()> {
        self.connection.ask(Request::Run(program, timeout)).await.map(drop)
    }

    fn start(&self, mut program: Program, log: &Path) -> Result<()> {
        self.incarnation.update(|count| count + 1);
        let incarnation = self.incarnation.get();
        let (input, output) = program.pipes.take().unzip();
        let mut inbox = self.connection.inbox();
        inbox.log = Some(File::options().create(true).append(true).open(log)?);
        inbox.follower = program.follower.take();
        inbox.outputs.extend(output.map(|pipe| (incarnation, pipes::write_to(pipe))));
        drop(inbox);
        let id = self.connection.ask_and_wait(Request::Start { incarnation, program, has_pipes: input.is_some() });
        let id = id.inspect_err(|_| drop(self.connection.inbox().outputs.remove(&incarnation)))?;
        self.first.set(serde_json::from_value(id)?);
        if let Some(pipe) = input {
            let orders = self.connection.orders.clone();
            pipes::read_from(pipe, move |chunk| _ = orders.send(Order::Input(incarnation, chunk)));
        }
        Ok(())
    }

    fn control(&self, control: Control) {
        self.connection.tell(Order::Control(control));
    }

    /// If that fails, the agent says so later.
    fn kill(&self) -> Result<()> {
        self.first.set(None);
        self.connection.tell(Order::Kill);
        Ok(())
    }

    fn id(&self) -> Option<u32> {
        let daemon = self.connection.inbox().daemon.filter(|&(incarnation, _)| incarnation == self.incarnation.get());
        self.first.get().map(|first| daemon.map_or(first, |(_, id)| id))
    }

    fn exit(&self) -> Option<Down> {
        let down = self.connection.inbox().downs.pop_front();
        let (incarnation, down) = down.or_else(|| {
            let is_news = self.connection.is_lost() && !self.is_loss_reported.replace(true);
            is_news.then(|| (self.incarnation.get(), Down::Harness(format!("the host {} was lost", self.host()))))
        })?;
        if incarnation == self.incarnation.get() {
            self.first.set(None);
        }
        Some(down)
    }
}
