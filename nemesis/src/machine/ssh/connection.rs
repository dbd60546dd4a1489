//! The controller's end of the connection to one agent.

use super::login::{self, SshHost};
use super::protocol::{Event, HEARTBEAT, Hello, Incarnation, LONGEST_SILENCE, Order, Request};
use crate::machine::calls::Down;
use crate::machine::process::follower::Follower;
use crate::machine::process::program::own_program;
use crate::machine::process::stderr_tail::StderrTail;
use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Ipv4Addr;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(2);
const LONGEST_CLEAN_UP: Duration = Duration::from_secs(10);

/// What the agent has said and nobody has taken yet, and where the node's output goes.
#[derive(Default)]
pub struct Inbox {
    last_event: Option<Instant>,
    has_ended: bool,
    replies: HashMap<u64, Result<Value, String>>,
    pub downs: VecDeque<(Incarnation, Down)>,
    pub daemon: Option<(Incarnation, u32)>,
    pub met: Vec<Ipv4Addr>,
    pub failures: Vec<String>,
    pub log: Option<File>,
    pub follower: Option<Follower>,
    pub has_log_gap: bool,
    pub outputs: HashMap<Incarnation, SyncSender<String>>,
}

pub struct Connection {
    pub host: String,
    /// If the thread that sends them has gone, the host will show as lost.
    pub orders: Sender<Order>,
    ssh: RefCell<Child>,
    errors: StderrTail,
    inbox: Arc<Mutex<Inbox>>,
    requests: Cell<u64>,
    is_lost: Cell<bool>,
}

/// A request whose reply is awaited.
struct Pending {
    number: u64,
    sent: Instant,
    timeout: Duration,
}

fn lock(inbox: &Mutex<Inbox>) -> MutexGuard<'_, Inbox> {
    inbox.lock().expect("no holder panics")
}

/// Holds up the run until the condition holds or the time is over, and says whether it holds.
fn block_until(time: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !holds() && began.elapsed() < time {
        std::thread::sleep(POLL);
    }
    holds()
}

impl Connection {
    pub fn open(host: &SshHost) -> Result<Connection> {
        let program = File::open(own_program()?)?;
        Connection::over(host.command(program.metadata()?.len()), program, &host.destination)
    }

    fn over(mut command: Command, program: File, host: &str) -> Result<Connection> {
        let (errors, pipe) = StderrTail::capture()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(pipe);
        let mut ssh = command.spawn().context("cannot run ssh; install the package openssh-client")?;
        let (input, output) = ssh.stdin.take().zip(ssh.stdout.take()).context("ssh has no pipes")?;

        let inbox = Arc::<Mutex<Inbox>>::default();
        let (orders, waiting) = mpsc::channel();
        let (for_sender, for_receiver) = (inbox.clone(), inbox.clone());
        std::thread::spawn(move || send_orders(program, input, &waiting, &for_sender));
        std::thread::spawn(move || receive_events(output, &for_receiver));
        let (requests, is_lost) = Default::default();
        Ok(Connection { host: host.into(), orders, ssh: RefCell::new(ssh), errors, inbox, requests, is_lost })
    }

    pub fn inbox(&self) -> MutexGuard<'_, Inbox> {
        lock(&self.inbox)
    }

    pub async fn hello(&self) -> Result<Hello> {
        let began = Instant::now();
        while began.elapsed() < login::LONGEST_COPY {
            if let Some(Ok(hello)) = self.inbox().replies.remove(&0) {
                return Ok(serde_json::from_value(hello)?);
            }
            if let Some(status) = self.ssh.borrow_mut().try_wait()? {
                self.give_up();
                let advice = login::advice(&self.host, status.code());
                bail!("cannot start on {}. {advice}{}", self.host, self.errors.clause());
            }
            tokio::time::sleep(10 * POLL).await;
        }
        bail!("{} did not answer within {} s", self.host, login::LONGEST_COPY.as_secs())
    }

    fn give_up(&self) {
        if !self.is_lost.replace(true) {
            self.hang_up();
        }
    }

    /// Whether the host has hung up, fallen silent or got stuck. It then stays lost: the agent has stopped its node, or
    /// soon will.
    pub fn is_lost(&self) -> bool {
        let inbox = self.inbox();
        if inbox.has_ended || inbox.last_event.is_some_and(|last| last.elapsed() > LONGEST_SILENCE) {
            self.give_up();
        }
        self.is_lost.get()
    }

    /// Holds up the run for that long, unless it is.
    pub fn is_lost_within(&self, time: Duration) -> bool {
        block_until(time, || self.is_lost())
    }

    /// Holds up the run until an agent that has been told to wind up has sent all that it will.
    pub fn wait_for_end(&self) {
        block_until(LONGEST_CLEAN_UP, || self.is_lost.get() || self.inbox().has_ended);
    }

    pub fn tell(&self, order: Order) {
        let _ = self.orders.send(order);
    }

    /// Has the agent wind up.
    pub fn hang_up(&self) {
        self.tell(Order::HangUp);
    }

    fn begin(&self, request: Request) -> Pending {
        self.requests.update(|count| count + 1);
        let pending = Pending { number: self.requests.get(), sent: Instant::now(), timeout: request.timeout() };
        self.tell(Order::Request(pending.number, request));
        pending
    }

    fn outcome(&self, pending: &Pending) -> Option<Result<Value>> {
        let reply = self.inbox().replies.remove(&pending.number);
        match reply {
            Some(reply) => Some(reply.map_err(|error| anyhow!("on {}, {error}", self.host))),
            None if self.is_lost() => Some(Err(anyhow!("the host {} is lost", self.host))),
            None if pending.sent.elapsed() < pending.timeout => None,
            // Nobody knows what has become of the request, so the host can no longer be trusted.
            None => {
                self.give_up();
                Some(Err(anyhow!("the host {} is stuck: it is connected, but does not answer", self.host)))
            }
        }
    }

    pub async fn ask(&self, request: Request) -> Result<Value> {
        let pending = self.begin(request);
        loop {
            if let Some(outcome) = self.outcome(&pending) {
                return outcome;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Holds up the run for a round trip, which only makes the operations under way look longer.
    pub fn ask_and_wait(&self, request: Request) -> Result<Value> {
        let pending = self.begin(request);
        loop {
            if let Some(outcome) = self.outcome(&pending) {
                return outcome;
            }
            std::thread::sleep(POLL);
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.hang_up();
        let is_worth_waiting = !self.is_lost.get() && self.inbox().last_event.is_some();
        let ssh = self.ssh.get_mut();
        if is_worth_waiting {
            block_until(LONGEST_CLEAN_UP, || lock(&self.inbox).has_ended && !matches!(ssh.try_wait(), Ok(None)));
        }
        let _ = ssh.kill();
        if !ssh.wait().is_ok_and(|status| status.success()) && is_worth_waiting {
            // What a host has printed must not steer the terminal.
            let errors = self.errors.clause().replace(|letter: char| letter.is_control() && letter != '\n', " ");
            let _ = writeln!(io::stderr(), "warning: {} did not confirm that it has cleaned up{errors}", self.host);
        }
    }
}

/// It runs on a thread of its own, so that the agent hears from us however busy we are.
fn send_orders(
    mut program: File,
    mut input: ChildStdin,
    orders: &Receiver<Order>,
    inbox: &Mutex<Inbox>,
) -> io::Result<()> {
    io::copy(&mut program, &mut input)?;
    loop {
        let order = match orders.recv_timeout(HEARTBEAT) {
            Ok(Order::HangUp) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
            Ok(order) => order,
            // Until then the host's `head` may still be reading.
            Err(RecvTimeoutError::Timeout) if lock(inbox).last_event.is_none() => continue,
            Err(RecvTimeoutError::Timeout) => Order::Alive,
        };
        input.write_all((serde_json::to_string(&order)? + "\n").as_bytes())?;
    }
}

/// A line that is no event comes from the host's login scripts.
fn receive_events(output: ChildStdout, shared: &Mutex<Inbox>) {
    let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
    let mut unfollowed = String::new();
    for event in lines.filter_map(|line| serde_json::from_slice(&line).ok()) {
        let mut inbox = lock(shared);
        inbox.last_event = Some(Instant::now());
        match event {
            Event::Alive => {}
            Event::Reply(number, reply) => drop(inbox.replies.insert(number, reply)),
            Event::Log(text) => {
                inbox.log.iter_mut().for_each(|log| _ = log.write_all(text.as_bytes()));
                let Some(follower) = inbox.follower.clone() else { continue };
                drop(inbox);
                unfollowed += &text;
                let whole_lines = unfollowed.rfind('\n').map_or(0, |end| end + 1);
                follower.take(unfollowed.drain(..whole_lines).as_str());
            }
            Event::LogGap => inbox.has_log_gap = true,
            Event::Output(incarnation, chunk) if chunk.is_empty() => drop(inbox.outputs.remove(&incarnation)),
            Event::Output(incarnation, chunk) => {
                let pipe = inbox.outputs.get(&incarnation).cloned();
                // The pipe may be full, and its reader needs the inbox.
                drop(inbox);
                let _ = pipe.map(|pipe| pipe.send(chunk));
            }
            Event::Down(incarnation, down) => inbox.downs.push_back((incarnation, down)),
            Event::Daemon(incarnation, id) => inbox.daemon = Some((incarnation, id)),
            Event::Met(sources) => inbox.met.extend(sources),
            Event::Failure(cause) => inbox.failures.push(cause),
        }
    }
    let mut inbox = lock(shared);
    inbox.has_ended = true;
    inbox.outputs.clear();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_that_only_sends_heartbeats_is_given_up_at_the_deadline() {
        let mut agent = Command::new("sh");
        agent.args(["-c", r#"while echo '"Alive"'; do sleep 0.1; done"#]);
        let connection = Connection::over(agent, File::open("/dev/null").unwrap(), "h1").unwrap();
        let pending = connection.begin(Request::CheckServer);
        assert!(connection.outcome(&pending).is_none());
        let error = connection.outcome(&Pending { timeout: Duration::ZERO, ..pending }).unwrap().unwrap_err();
        assert!(error.to_string().contains("h1 is stuck") && connection.is_lost(), "{error}");
    }
}
