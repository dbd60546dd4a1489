//! The controller's end of the connection to one agent.

use super::protocol::{Answer, Event, HEARTBEAT, Hello, Order, PATIENCE, Task};
use super::ssh;
use crate::api::Hosts;
use crate::targets::file::last_words::LastWords;
use anyhow::{Context, Result, anyhow, bail};
use nemesis::Down;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

const GLANCE: Duration = Duration::from_millis(2);
const LONGEST_FAREWELL: Duration = Duration::from_secs(10);

/// What the agent has said, and nobody has taken yet.
#[derive(Default)]
pub struct Heard {
    hello: Option<Hello>,
    last: Option<Instant>,
    has_ended: bool,
    answers: HashMap<u64, Result<Answer, String>>,
    pub downs: Vec<Down>,
    /// The process that stands for the node since its last start, if that is not its first.
    pub daemon: Option<u32>,
    pub dropped: Vec<Ipv4Addr>,
    pub troubles: Vec<String>,
    pub remarks: Vec<String>,
    pub doubts: Vec<String>,
}

pub struct Link {
    pub host: String,
    ssh: RefCell<Child>,
    errors: LastWords,
    /// `None` once it has been told to wind up.
    orders: RefCell<Option<Sender<Order>>>,
    heard: Arc<Mutex<Heard>>,
    tasks: Cell<u64>,
    is_lost: Cell<bool>,
}

/// A task whose answer is awaited.
struct Pending {
    number: u64,
    deadline: Instant,
}

impl Link {
    /// The node's log goes to `log`.
    pub fn open(hosts: &Hosts, host: &str, log: &Path) -> Result<Link> {
        let program = File::open(nemesis::own_program()?)?;
        Link::over(ssh::command(hosts, host, program.metadata()?.len()), program, host, log)
    }

    fn over(mut command: Command, program: File, host: &str, log: &Path) -> Result<Link> {
        let (errors, pipe) = LastWords::capture()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(pipe);
        let mut ssh = command.spawn().context("cannot run ssh; install the package openssh-client")?;
        let (input, output) = ssh.stdin.take().zip(ssh.stdout.take()).context("ssh has no pipes")?;

        let heard = Arc::<Mutex<Heard>>::default();
        let (orders, waiting) = mpsc::channel();
        let log = File::options().create(true).append(true).open(log)?;
        let for_speaker = heard.clone();
        let for_listener = heard.clone();
        std::thread::spawn(move || speak(program, input, &waiting, &for_speaker));
        std::thread::spawn(move || listen(output, log, &for_listener));
        Ok(Link {
            host: host.into(),
            ssh: RefCell::new(ssh),
            errors,
            orders: RefCell::new(Some(orders)),
            heard,
            tasks: Cell::new(0),
            is_lost: Cell::new(false),
        })
    }

    pub fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock().expect("no holder panics")
    }

    pub async fn hello(&self) -> Result<Hello> {
        let began = Instant::now();
        while began.elapsed() < ssh::LONGEST_COPY {
            if let Some(hello) = self.heard().hello.clone() {
                return Ok(hello);
            }
            if let Some(status) = self.ssh.borrow_mut().try_wait()? {
                self.is_lost.set(true);
                bail!(
                    "cannot start on {}. {}{}",
                    self.host,
                    ssh::advice(&self.host, status.code()),
                    self.errors.clause()
                );
            }
            tokio::time::sleep(10 * GLANCE).await;
        }
        bail!("{} did not answer within {} s", self.host, ssh::LONGEST_COPY.as_secs())
    }

    /// Once it is, it stays so: the agent has then stopped its node, or soon will.
    pub fn is_lost(&self) -> bool {
        let heard = self.heard();
        if heard.has_ended || heard.last.is_some_and(|last| last.elapsed() > PATIENCE) {
            self.is_lost.set(true);
            self.hang_up();
        }
        self.is_lost.get()
    }

    /// Holds up the run for that long, unless it is.
    pub fn is_lost_within(&self, time: Duration) -> bool {
        let deadline = Instant::now() + time;
        while !self.is_lost() && Instant::now() < deadline {
            std::thread::sleep(GLANCE);
        }
        self.is_lost()
    }

    pub fn tell(&self, order: Order) {
        if let Some(orders) = &*self.orders.borrow() {
            // If the speaker has gone, the host will show as lost.
            let _ = orders.send(order);
        }
    }

    fn begin(&self, task: Task) -> Pending {
        self.tasks.update(|count| count + 1);
        let pending = Pending { number: self.tasks.get(), deadline: Instant::now() + task.patience() };
        self.tell(Order::Do(pending.number, task));
        pending
    }

    fn outcome(&self, pending: &Pending) -> Option<Result<Answer>> {
        let answer = self.heard().answers.remove(&pending.number);
        match answer {
            Some(answer) => Some(answer.map_err(|error| anyhow!("on {}, {error}", self.host))),
            None if self.is_lost() => Some(Err(anyhow!("the host {} is lost", self.host))),
            None if Instant::now() < pending.deadline => None,
            // Nobody knows what has become of the task, so the host can no longer be trusted.
            None => {
                self.is_lost.set(true);
                self.hang_up();
                Some(Err(anyhow!("the host {} is stuck: it is connected, but does not answer", self.host)))
            }
        }
    }

    pub async fn ask(&self, task: Task) -> Result<Answer> {
        let pending = self.begin(task);
        loop {
            if let Some(outcome) = self.outcome(&pending) {
                return outcome;
            }
            tokio::time::sleep(GLANCE).await;
        }
    }

    /// Holds up the run for a round trip, which only makes the operations under way look longer.
    pub fn ask_and_wait(&self, task: Task) -> Result<Answer> {
        let pending = self.begin(task);
        loop {
            if let Some(outcome) = self.outcome(&pending) {
                return outcome;
            }
            std::thread::sleep(GLANCE);
        }
    }

    /// Has the agent wind up.
    pub fn hang_up(&self) {
        self.orders.take();
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.hang_up();
        let is_worth_waiting = !self.is_lost.get() && self.heard().hello.is_some();
        let deadline = Instant::now() + if is_worth_waiting { LONGEST_FAREWELL } else { Duration::ZERO };
        while !self.heard().has_ended && Instant::now() < deadline {
            std::thread::sleep(GLANCE);
        }
        let ssh = self.ssh.get_mut();
        while matches!(ssh.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(GLANCE);
        }
        let _ = ssh.kill();
        if is_worth_waiting && !ssh.wait().is_ok_and(|status| status.success()) {
            let warning =
                format!("warning: {} did not confirm that it has cleaned up{}", self.host, self.errors.clause());
            crate::support::terminal::tell(warning);
        }
        let _ = self.ssh.get_mut().wait();
    }
}

/// On a thread of its own, so that the agent hears from us however busy we are.
fn speak(mut program: File, mut input: ChildStdin, orders: &Receiver<Order>, heard: &Mutex<Heard>) -> io::Result<()> {
    io::copy(&mut program, &mut input)?;
    loop {
        let order = match orders.recv_timeout(HEARTBEAT) {
            Ok(order) => order,
            // Until then the host's `head` may still be reading.
            Err(RecvTimeoutError::Timeout) if heard.lock().expect("no holder panics").hello.is_none() => continue,
            Err(RecvTimeoutError::Timeout) => Order::Alive,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        input.write_all((serde_json::to_string(&order)? + "\n").as_bytes())?;
    }
}

/// A line that is no event comes from the host's login scripts.
fn listen(output: ChildStdout, mut log: File, heard: &Mutex<Heard>) {
    let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
    for event in lines.filter_map(|line| serde_json::from_slice(&line).ok()) {
        let mut heard = heard.lock().expect("no holder panics");
        heard.last = Some(Instant::now());
        match event {
            Event::Hello(hello) => heard.hello = Some(hello),
            Event::Alive => {}
            Event::Done(number, answer) => {
                heard.daemon.take_if(|_| matches!(answer, Ok(Answer::Started(_))));
                heard.answers.insert(number, answer);
            }
            Event::Daemon(id) => heard.daemon = Some(id),
            Event::Log(text) => drop(log.write_all(text.as_bytes())),
            Event::Exited(status) => heard.downs.push(Down::Exited(status)),
            Event::Failed(cause) => heard.downs.push(Down::Harness(anyhow!(cause))),
            Event::Dropped(sources) => heard.dropped.extend(sources),
            Event::Trouble(words) => heard.troubles.push(words),
            Event::Remark(words) => heard.remarks.push(words),
            Event::Doubt(words) => heard.doubts.push(words),
        }
    }
    heard.lock().expect("no holder panics").has_ended = true;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_that_only_sends_heartbeats_is_given_up_at_the_deadline() {
        let folder = tempfile::tempdir().unwrap();
        let mut agent = Command::new("sh");
        agent.args(["-c", r#"while echo '"Alive"'; do sleep 0.1; done"#]);
        let link = Link::over(agent, File::open("/dev/null").unwrap(), "h1", &folder.path().join("log")).unwrap();
        let pending = link.begin(Task::Start(Vec::new()));
        assert!(link.outcome(&pending).is_none());
        let error = link.outcome(&Pending { deadline: Instant::now(), ..pending }).unwrap().err().unwrap();
        assert!(error.to_string().contains("h1 is stuck") && link.is_lost(), "{error}");
    }
}
