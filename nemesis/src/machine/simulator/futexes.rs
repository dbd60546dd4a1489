//! Futexes, on which threads wait for each other. The kernel never sees them.

use super::sleeps::read_timeout;
use super::state::{Action, Cause, Failure, Outcome, Simulator, State, Wait};
use crate::machine::clock::line::Kind;
use crate::machine::clock::process::read;
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

impl Simulator {
    pub fn futex(&mut self, id: Pid, [address, operation, value, timeout, _, last]: [u64; 6]) -> Outcome {
        let (operation, process) = (operation as i32, self.threads[&id].process);
        let is_shared = operation & libc::FUTEX_PRIVATE_FLAG == 0;
        let command = operation & libc::FUTEX_CMD_MASK;
        let bits =
            if matches!(command, libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAKE_BITSET) { last as u32 } else { u32::MAX };
        match command {
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => {
                let expected = value as u32;
                if read::<u32>(id, address)? != expected {
                    return Err(Errno::EAGAIN.into());
                }
                let clock = if operation & libc::FUTEX_CLOCK_REALTIME != 0 { Kind::Wall } else { Kind::Monotonic };
                self.set_timeout(id, read_timeout(id, timeout)?, (command == libc::FUTEX_WAIT_BITSET).then_some(clock));
                let cause = Cause::Futex { address, expected, bits, is_shared, turn: self.next_turn() };
                let wait = Wait { cause, is_ours_to_interrupt: true, ..Wait::default() };
                Ok(self.unless_timed_out(id, wait).ok_or(Errno::ETIMEDOUT)?)
            }
            libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => {
                Ok(Action::Answer(self.wake_futex(process, address, bits, (value as i32).max(1) as usize, is_shared)))
            }
            libc::FUTEX_CMP_REQUEUE if read::<u32>(id, address)? != last as u32 => Err(Errno::EAGAIN.into()),
            // A waiter must allow for being woken without cause, so none need be moved to the other futex.
            libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => {
                Ok(Action::Answer(self.wake_futex(process, address, bits, usize::MAX, is_shared)))
            }
            _ => Err(Failure::Unpinned("with priority inheritance or FUTEX_WAKE_OP")),
        }
    }

    /// Wakes those that have waited longest, and gives how many.
    pub fn wake_futex(&mut self, process: Pid, futex: u64, mask: u32, most: usize, may_be_shared: bool) -> i64 {
        let (mut own, mut others) = (Vec::new(), Vec::new());
        for (&id, thread) in &self.threads {
            let State::Waiting(Wait { cause: Cause::Futex { address, expected, bits, is_shared, turn }, .. }) =
                thread.state
            else {
                continue;
            };
            if thread.process == process {
                own.extend((address == futex && bits & mask != 0).then_some((turn, id)));
            } else if may_be_shared && is_shared && address % 4096 == futex % 4096 && read(id, address) != Ok(expected)
            {
                // Another process may have the same memory at another address, but at the same place in a page.
                others.push((turn, id));
            }
        }
        own.sort_unstable();
        own.truncate(most);
        for &(_, id) in own.iter().chain(&others) {
            let thread = self.thread(id);
            (thread.state, thread.fruitless) = (State::Answered(0), 0);
        }
        (own.len() + others.len()).min(most) as i64
    }
}
