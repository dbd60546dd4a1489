//! The `shardquake` command: one more caller of the library.

mod check;
mod command;
mod init;
mod one_run;
