//! What the simulator does for the harness.
//!
//! The kernel would give a call that a seccomp listener wants to that listener, unseen by us, and would let its thread
//! go on beside the one that answers. So the harness's filters stop such calls for us, and we play the listener.

use super::state::{Action, Cause, Listener, Outcome, Simulator, State, Thread, Wait};
use super::tracee::Call;
use crate::machine::calls::ClockCall;
use crate::machine::clock::change::Change;
use crate::machine::clock::line::Kind;
use crate::machine::clock::process::{read, read_bytes, write, write_bytes};
use crate::machine::simulated::{LONGEST_REQUEST, Request};
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use rustix::fs::fstat;
use std::io::Write;
use std::rc::{Rc, Weak};

impl Simulator {
    pub fn serve_request(&mut self, id: Pid, [address, length, ..]: [u64; 6]) -> Outcome {
        let mut bytes = vec![0; LONGEST_REQUEST.min(length as usize)];
        read_bytes(id, address, &mut bytes)?;
        match serde_json::from_slice(&bytes).map_err(|_| Errno::EINVAL)? {
            Request::Greet => {}
            Request::Enter { machine, name } => {
                self.machine(machine).name = Some(name);
                self.thread(id).machine = machine;
            }
            Request::Listen { pipe } => {
                let pipe = self.descriptor(id, pipe as u64)?;
                let inode = fstat(&pipe)?.st_ino;
                let listener = Rc::new(Listener { pipe: pipe.into(), questions: Default::default() });
                self.listeners.retain(|_, listener| listener.strong_count() > 0);
                self.listeners.insert(inode, Rc::downgrade(&listener));
                self.process(id).listener = Some(listener);
            }
            Request::Clock { machine, drift_bound, call } => return self.move_clock(machine, drift_bound, call),
            Request::Switch { socket } => self.wires.switch = Some(self.descriptor(id, socket as u64)?),
            Request::CutPower { host } => self.wires.cut_power(self.now, host),
            Request::Obstacle => {
                let text = self.obstacle.as_deref().unwrap_or_default();
                let text = &text[..text.floor_char_boundary(LONGEST_REQUEST)];
                write_bytes(id, address, text.as_bytes())?;
                return Ok(Action::Answer(text.len() as i64));
            }
        }
        Ok(Action::Answer(0))
    }

    fn move_clock(&mut self, machine: usize, drift_bound: f64, call: ClockCall) -> Outcome {
        let now = self.now;
        let clocks = &mut self.machine(machine).clocks;
        let change = match call {
            ClockCall::Shift { milliseconds } => Change::Shift { milliseconds },
            ClockCall::SetRate(rate) => Change::Rate(rate),
            ClockCall::SetMonotonicRate(rate) => Change::MonotonicRate(rate),
            ClockCall::TakeWasRead => return Ok(Action::Answer(std::mem::take(&mut clocks.was_read).into())),
            ClockCall::CheckReach => return Ok(Action::Answer(0)),
        };
        let line = match change.check(drift_bound).map_err(|_| Errno::ERANGE)? {
            Kind::Wall => &mut clocks.wall,
            Kind::Monotonic => &mut clocks.monotonic,
        };
        *line = change.apply(*line, now);
        Ok(Action::Answer(0))
    }

    /// `None` if the harness need not be asked, has been already, or no longer listens.
    pub fn ask_harness(&mut self, id: Pid) -> Option<Wait> {
        if std::mem::replace(&mut self.thread(id).progress.has_asked, true) {
            return None;
        }
        // No listener cares what goes to a socket or to an eventfd, whose mode has no type.
        let Call { number, args, .. } = self.threads[&id].call;
        if matches!(number, libc::SYS_write | libc::SYS_writev) && args[0] > libc::STDERR_FILENO as u64 {
            let kind = fstat(self.descriptor(id, args[0]).ok()?).ok()?.st_mode & libc::S_IFMT;
            if matches!(kind, libc::S_IFSOCK | 0) {
                return None;
            }
        }
        let listener = self.process(id).listener.clone()?;
        (&listener.pipe).write_all(&[0]).ok()?;
        let question = self.next_turn();
        listener.questions.borrow_mut().push_back(question);
        Some(Wait { cause: Cause::Question(question), ..Wait::default() })
    }

    fn asker(&mut self, question: u64) -> Outcome<(&Pid, &mut Thread)> {
        let asks = |thread: &Thread| matches!(thread.state, State::Waiting(Wait { cause: Cause::Question(asked), .. }) if asked == question);
        Ok(self.threads.iter_mut().find(|(_, thread)| asks(thread)).ok_or(Errno::ENOENT)?)
    }

    /// The structures of seccomp_unotify(2) are taken as words.
    pub fn serve_listener(&mut self, id: Pid, [descriptor, request, address, ..]: [u64; 6]) -> Outcome {
        match request as libc::Ioctl {
            libc::SECCOMP_IOCTL_NOTIF_RECV => {
                let pipe = self.descriptor(id, descriptor)?;
                rustix::io::read(&pipe, &mut [0])?;
                let listener =
                    self.listeners.get(&fstat(&pipe)?.st_ino).and_then(Weak::upgrade).ok_or(Errno::ENOENT)?;
                let question = listener.questions.borrow_mut().pop_front().ok_or(Errno::ENOENT)?;
                let (asker, Thread { call, .. }) = self.asker(question)?;
                let [a, b, c, d, e, f] = call.args.map(|argument| argument as i64);
                let (kind, place) = (i64::from(call.arch) << 32 | call.number, call.instruction_pointer as i64);
                write(id, address, &[question as i64, asker.as_raw().into(), kind, place, a, b, c, d, e, f])?;
            }
            libc::SECCOMP_IOCTL_NOTIF_SEND => {
                let [question, value, error_and_flags]: [i64; 3] = read(id, address)?;
                self.asker(question as u64)?.1.state = match (error_and_flags as i32, error_and_flags >> 32) {
                    (0, 0) => State::Answered(value),
                    (0, _) => State::AtCall,
                    (error, _) => State::Answered(error.into()),
                };
            }
            libc::SECCOMP_IOCTL_NOTIF_ID_VALID => _ = self.asker(read::<i64>(id, address)? as u64)?,
            _ => return Ok(Action::Pass),
        }
        Ok(Action::Answer(0))
    }
}
