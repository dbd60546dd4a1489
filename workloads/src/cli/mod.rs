//! The `shardquake` command: one more caller of the library.

mod check;
mod command;
mod doctor;
mod help;
mod helpers;
mod init;
mod maelstrom;
mod one_run;
mod out_of_memory;
mod replay;

pub use out_of_memory::UnknownWhenFull;
