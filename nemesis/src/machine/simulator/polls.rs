//! Waits for descriptors. We watch copies of them, and let the kernel have the call once one is ready.

use super::signals::read_mask;
use super::sleeps::{from_timeval, read_timeout, to_timeval};
use super::state::{Action, Cause, Failure, Outcome, Simulator, Wait, readiness};
use super::time::MILLISECOND;
use super::tracee::Call;
use crate::machine::clock::line::to_timespec;
use crate::machine::clock::process::{read, read_bytes, write, write_bytes};
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use std::os::fd::OwnedFd;

/// The kernel's own limit is that on open files, which is at most this.
const MOST_DESCRIPTORS: usize = 1 << 20;
const POLLFD_BYTES: usize = size_of::<libc::pollfd>();

fn milliseconds(timeout: u64) -> Option<i64> {
    (timeout as i32 >= 0).then(|| i64::from(timeout as i32) * MILLISECOND)
}

impl Simulator {
    /// `None` if the call has timed out. Its timeout must have been set.
    pub fn await_descriptors(
        &mut self,
        id: Pid,
        watched: Vec<(OwnedFd, i16)>,
        mask: Option<u64>,
    ) -> Outcome<Option<Action>> {
        let has_signal_descriptors = self.process(id).has_signal_descriptors;
        let ready = if has_signal_descriptors {
            // A call with a timeout of 0 comes back empty.
            self.attempt(id, mask)?.map(|_| Action::Done)
        } else {
            watched.iter().any(|(descriptor, events)| readiness(descriptor, *events) != 0).then_some(Action::Pass)
        };
        if ready.is_some() {
            self.thread(id).fruitless = 0;
            return Ok(ready);
        }
        let awaited = if has_signal_descriptors { u64::MAX } else { 0 };
        Ok(self.unless_timed_out(id, Wait { cause: Cause::Descriptors(watched), mask, awaited, ..Wait::default() }))
    }

    pub fn epoll(&mut self, id: Pid, Call { number, args, .. }: Call) -> Outcome {
        let timeout = if number == libc::SYS_epoll_pwait2 { read_timeout(id, args[3])? } else { milliseconds(args[3]) };
        let mask = if number == libc::SYS_epoll_wait { None } else { read_mask(id, args[4])? };
        self.set_timeout(id, timeout, None);
        let watched = vec![(self.descriptor(id, args[0])?, libc::POLLIN)];
        Ok(self.await_descriptors(id, watched, mask)?.unwrap_or(Action::Answer(0)))
    }

    pub fn poll(&mut self, id: Pid, Call { number, args, .. }: Call) -> Outcome {
        let (timeout, mask) = match number {
            libc::SYS_poll => (milliseconds(args[2]), None),
            _ => (read_timeout(id, args[2])?, read_mask(id, args[3])?),
        };
        let count = Some(args[1] as u32 as usize).filter(|&count| count <= MOST_DESCRIPTORS).ok_or(Errno::EINVAL)?;
        let mut list = vec![0; count * POLLFD_BYTES];
        read_bytes(id, args[0], &mut list)?;
        let mut watched = Vec::new();
        for [a, b, c, d, low, high, returned @ ..] in list.as_chunks_mut::<POLLFD_BYTES>().0 {
            *returned = [0; 2];
            let Ok(descriptor) = u64::try_from(i32::from_ne_bytes([*a, *b, *c, *d])) else { continue };
            match self.descriptor(id, descriptor) {
                // The kernel reports it at once.
                Err(Failure::Errno(_)) => return Ok(Action::Pass),
                copy => watched.push((copy?, i16::from_ne_bytes([*low, *high]))),
            }
        }
        self.set_timeout(id, timeout, None);
        match self.await_descriptors(id, watched, mask)? {
            Some(action) => Ok(action),
            None => Ok(write_bytes(id, args[0], &list).map(|()| Action::Answer(0))?),
        }
    }

    pub fn select(&mut self, id: Pid, Call { number, args, .. }: Call) -> Outcome {
        let (timeout, mask) = match number {
            libc::SYS_select if args[4] == 0 => (None, None),
            libc::SYS_select => (Some(from_timeval(read(id, args[4])?)?), None),
            _ if args[5] == 0 => (read_timeout(id, args[4])?, None),
            _ => (read_timeout(id, args[4])?, read_mask(id, read::<i64>(id, args[5])? as u64)?),
        };
        let count = usize::try_from(args[0] as i32).map_err(|_| Errno::EINVAL)?.min(MOST_DESCRIPTORS);
        let sets = args[1..4].iter().zip([libc::POLLIN, libc::POLLOUT, libc::POLLPRI]).filter(|(set, _)| **set != 0);
        let (mut set, mut watched) = (vec![0u8; count.div_ceil(8)], Vec::new());
        for (&address, events) in sets.clone() {
            read_bytes(id, address, &mut set)?;
            for descriptor in (0..count).filter(|bit| set[bit / 8] & (1 << (bit % 8)) != 0) {
                let copy = self.descriptor(id, descriptor as u64)?;
                // Only to a reader does a hang-up count, so for the others we would wake without end.
                let found = if events == libc::POLLIN { 0 } else { readiness(&copy, events) };
                let counts = events | if events == libc::POLLOUT { libc::POLLERR } else { 0 };
                if found == 0 || found & counts != 0 {
                    watched.push((copy, events));
                }
            }
        }
        self.set_timeout(id, timeout, None);
        let action = self.await_descriptors(id, watched, mask)?;
        // The kernel has been told to leave the timeout alone, since it would count real time.
        if let Some((timeout, deadline)) = timeout.zip(self.threads[&id].progress.deadline)
            && timeout > 0
            && !matches!(action, Some(Action::Wait(_)))
        {
            let left = self.left_until(id, deadline).min(timeout);
            let _ = if number == libc::SYS_select {
                write(id, args[4], &to_timeval(left))
            } else {
                write(id, args[4], &to_timespec(left))
            };
        }
        if let Some(action) = action {
            return Ok(action);
        }
        set.fill(0);
        sets.into_iter().try_for_each(|(&address, _)| write_bytes(id, address, &set))?;
        Ok(Action::Answer(0))
    }
}
