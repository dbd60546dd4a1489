//! Timers that count up a descriptor or send a signal. An eventfd stands in for a timerfd, since both are read alike.

use super::sleeps::{from_timeval, to_timeval};
use super::state::{Action, Expiry, Outcome, Simulator, Timer, TimerId, readiness};
use super::time::Deadline;
use super::tracee::Call;
use crate::machine::clock::line::{self, BILLION, Kind, from_timespec, to_timespec};
use crate::machine::clock::process::{read, write, write_if_wanted};
use crate::machine::procfs;
use anyhow::Result;
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

fn descriptor_timer(thread: Pid, descriptor: i32) -> Option<TimerId> {
    let about = procfs::read(thread, &format!("fdinfo/{descriptor}")).ok()?;
    procfs::field(&about, "eventfd-id:")?.parse().ok().map(TimerId::Descriptor)
}

/// The time until a timer fires, which is 0 if it is not armed, and its interval.
type Setting = (i64, i64);

fn read_setting(id: Pid, address: u64) -> Outcome<Setting> {
    let setting: libc::itimerspec = read(id, address)?;
    Ok(from_timespec(setting.it_value).zip(from_timespec(setting.it_interval)).ok_or(Errno::EINVAL)?)
}

fn write_setting(id: Pid, address: u64, (left, interval): Setting) -> Outcome {
    write_if_wanted(
        id,
        address,
        &libc::itimerspec { it_value: to_timespec(left), it_interval: to_timespec(interval) },
    )?;
    Ok(Action::Answer(0))
}

impl Simulator {
    fn add_timer(&mut self, id: Pid, timer: TimerId, clock: Option<Kind>, expiry: Expiry) {
        let (turn, thread) = (self.next_turn(), &self.threads[&id]);
        let (process, machine) = (thread.process, thread.machine);
        self.timers.insert(timer, Timer { process, machine, clock, next: None, interval: 0, expiry, turn });
    }

    pub fn create_timer(&mut self, id: Pid, Call { number, args, .. }: Call) -> Outcome {
        let (clock, process) = (line::kind(args[0] as i32), self.threads[&id].process);
        if number == libc::SYS_timerfd_create {
            let descriptor = self.carry_out_instead(id, libc::SYS_eventfd2, [0, args[1], 0, 0, 0, 0])? as i32;
            if let Some(timer) = descriptor_timer(id, descriptor) {
                self.add_timer(id, timer, clock, Expiry::Count(descriptor));
            }
            return Ok(Action::Done);
        }
        let is_free = |&number: &i32| !self.timers.contains_key(&TimerId::Posix(process, number));
        let number = (0..i32::MAX).find(is_free).ok_or(Errno::EAGAIN)?;
        let expiry = if args[1] == 0 {
            Expiry::Signal { signal: libc::SIGALRM, thread: None, value: number as u64 }
        } else {
            // A `sigevent` starts with its value, then its signal and its kind, and then a thread.
            let [value, how, thread]: [i64; 3] = read(id, args[1])?;
            let thread = ((how >> 32) as i32 == libc::SIGEV_THREAD_ID).then_some(Pid::from_raw(thread as i32));
            match (how >> 32) as i32 {
                libc::SIGEV_NONE => Expiry::Nothing,
                _ => Expiry::Signal { signal: how as i32, thread, value: value as u64 },
            }
        };
        write(id, args[2], &(number as u32))?;
        self.add_timer(id, TimerId::Posix(process, number), clock, expiry);
        Ok(Action::Answer(0))
    }

    /// Gives the setting that the timer had.
    fn set_timer(&mut self, id: Pid, timer: TimerId, new: Option<Setting>, is_absolute: bool) -> Outcome<Setting> {
        let &Timer { clock, next, interval, .. } = self.timers.get(&timer).ok_or(Errno::EINVAL)?;
        let old = (next.map_or(0, |next| self.left_until(id, next).max(1)), interval);
        if let Some((time, interval)) = new {
            let deadline = |clock| if is_absolute { Deadline { clock, at: time } } else { self.after(id, time) };
            let next = clock.filter(|_| time != 0).map(deadline);
            self.timers.entry(timer).and_modify(|timer| (timer.next, timer.interval) = (next, interval));
        }
        Ok(old)
    }

    pub fn use_timer(&mut self, id: Pid, Call { number, args, .. }: Call) -> Outcome {
        let process = self.threads[&id].process;
        let timer = match number {
            libc::SYS_timerfd_settime | libc::SYS_timerfd_gettime => {
                descriptor_timer(id, args[0] as i32).ok_or(Errno::EBADF)?
            }
            libc::SYS_alarm | libc::SYS_setitimer | libc::SYS_getitimer => return self.use_alarm(id, number, args),
            _ => TimerId::Posix(process, args[0] as i32),
        };
        match number {
            libc::SYS_timer_delete => Ok(self.timers.remove(&timer).map(|_| Action::Answer(0)).ok_or(Errno::EINVAL)?),
            libc::SYS_timer_getoverrun => Ok(Action::Answer(0)),
            libc::SYS_timerfd_gettime | libc::SYS_timer_gettime => {
                write_setting(id, args[1], self.set_timer(id, timer, None, false)?)
            }
            _ => {
                let old = self.set_timer(
                    id,
                    timer,
                    Some(read_setting(id, args[2])?),
                    args[1] as i32 & libc::TIMER_ABSTIME != 0,
                )?;
                if number == libc::SYS_timerfd_settime {
                    let counter = self.descriptor(id, args[0])?;
                    if readiness(&counter, libc::POLLIN) != 0 {
                        rustix::io::read(&counter, &mut [0; 8])?;
                    }
                    let expiry = Expiry::Count(args[0] as i32);
                    self.timers.entry(timer).and_modify(|timer| (timer.process, timer.expiry) = (process, expiry));
                }
                write_setting(id, args[3], old)
            }
        }
    }

    fn use_alarm(&mut self, id: Pid, number: i64, args: [u64; 6]) -> Outcome {
        let timer = TimerId::Alarm(self.threads[&id].process);
        if !self.timers.contains_key(&timer) {
            self.add_timer(
                id,
                timer,
                Some(Kind::Monotonic),
                Expiry::Signal { signal: libc::SIGALRM, thread: None, value: 0 },
            );
        }
        if number == libc::SYS_alarm {
            let (left, _) = self.set_timer(id, timer, Some((i64::from(args[0] as u32) * BILLION, 0)), false)?;
            return Ok(Action::Answer((left + BILLION - 1) / BILLION));
        }
        let (new, old) = if number == libc::SYS_setitimer { (args[1], args[2]) } else { (0, args[1]) };
        let new = (new != 0).then(|| read::<libc::itimerval>(id, new)).transpose()?;
        let new =
            new.map(|new| Outcome::Ok((from_timeval(new.it_value)?, from_timeval(new.it_interval)?))).transpose()?;
        // The other two count processor time.
        let (left, interval) =
            if args[0] as i32 == libc::ITIMER_REAL { self.set_timer(id, timer, new, false)? } else { (0, 0) };
        write_if_wanted(id, old, &libc::itimerval { it_value: to_timeval(left), it_interval: to_timeval(interval) })?;
        Ok(Action::Answer(0))
    }

    /// Says whether any was due, and when the next one is.
    pub fn fire_timers(&mut self) -> Result<(bool, Option<i64>)> {
        let mut has_fired = false;
        loop {
            let due = |(&id, timer): (&TimerId, &Timer)| {
                Some((self.machines[&timer.machine].clocks.when(timer.next?), timer.turn, id))
            };
            match self.timers.iter().filter_map(due).min() {
                Some((due, _, id)) if due <= self.now => self.fire(id)?,
                next => return Ok((has_fired, next.map(|(due, ..)| due))),
            }
            has_fired = true;
        }
    }

    fn fire(&mut self, id: TimerId) -> Result<()> {
        let Some(timer) = self.timers.get_mut(&id) else { return Ok(()) };
        let mut count = 1;
        timer.next = timer.next.filter(|_| timer.interval > 0).map(|last| {
            count += (self.machines[&timer.machine].clocks.show(last.clock, self.now) - last.at) / timer.interval;
            Deadline { at: last.at.saturating_add(count.saturating_mul(timer.interval)), ..last }
        });
        let process = timer.process;
        match timer.expiry {
            Expiry::Count(descriptor) => match self.descriptor(process, descriptor as u64) {
                Ok(counter) if descriptor_timer(process, descriptor) == Some(id) => {
                    rustix::io::write(counter, &count.to_ne_bytes())?;
                }
                // It has been closed.
                _ => _ = self.timers.remove(&id),
            },
            Expiry::Signal { signal, thread, value } => {
                // A `siginfo_t` has its signal, an error and a code, and for a timer an id, the overruns and the value.
                let mut about = [0; 16];
                (about[0], about[1], about[3]) = (signal as u64, u64::from(libc::SI_TIMER as u32), value);
                // SAFETY: the kernel only reads the structure.
                unsafe {
                    match thread {
                        Some(thread) => libc::syscall(
                            libc::SYS_rt_tgsigqueueinfo,
                            process.as_raw(),
                            thread.as_raw(),
                            signal,
                            &about,
                        ),
                        None => libc::syscall(libc::SYS_rt_sigqueueinfo, process.as_raw(), signal, &about),
                    };
                }
                self.look_for_signals(process);
            }
            Expiry::Nothing => {}
        }
        Ok(())
    }
}
