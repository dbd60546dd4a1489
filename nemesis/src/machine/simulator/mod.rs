//! Runs the harness and its nodes one thread at a time, on a virtual clock, under ptrace.
//!
//! Threads change only at system calls, and every call whose result could differ from run to run is answered here. The
//! harness is simulated like any other program, so its faults, workloads and networks are those of a run in real time.
//!
//! `launch` starts the first process in a `world` of its own. The `scheduler` picks a thread from the `state`, has
//! `calls` decide what becomes of its call, and lets `threads` run it to its next one through a `tracee`. `table` says
//! which calls are stopped at all. Those that could block or differ go to `sleeps`, `futexes`, `timers`, `polls`,
//! `transfers`, `sockets`, `signals`, `files` and `resources`, and the harness's own to `requests`. `exec` gives each
//! new program the `page` that holds the `time`, `processor` answers the instructions that differ, and `trace` keeps
//! the running hash. The kernel's TCP runs on real timers, so `tcp` stands in for it, with its `addresses`, `ports` and
//! `wires`, each of which has two `sides`.
//! A `breakpoint` hands the programs over to a debugger.

mod addresses;
mod breakpoint;
mod calls;
mod exec;
mod files;
mod futexes;
mod launch;
mod page;
mod polls;
mod ports;
mod processor;
mod requests;
mod resources;
mod scheduler;
mod sides;
mod signals;
mod sleeps;
mod sockets;
mod state;
mod table;
mod tcp;
mod threads;
mod time;
mod timers;
mod trace;
mod tracee;
mod transfers;
mod wires;
mod world;

pub(crate) use launch::{Orders, run};
