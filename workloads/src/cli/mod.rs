//! The `shardquake` command: one more caller of the library.

mod check;
mod command;
mod init;
mod maelstrom;
mod one_run;
