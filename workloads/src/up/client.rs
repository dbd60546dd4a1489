//! `shardquake cluster`.

use super::folder::Name;
use super::protocol::{self, Request, Shell};
use super::pty::Pty;
use crate::support::error::OrBadInput;
use crate::support::exit::Exit;
use crate::support::terminal;
use anyhow::Result;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};

#[derive(clap::Args)]
pub struct ClusterArgs {
    #[command(flatten)]
    name: Name,
    #[command(subcommand)]
    request: Request,
}

/// The command's standard input, output and error. Unless they are a terminal, they are our very own.
fn streams_for(shell: &mut Shell) -> Result<(Vec<OwnedFd>, Option<Pty>)> {
    let (input, output, errors) = (io::stdin(), io::stdout(), io::stderr());
    let (pty, its_end) = (input.is_terminal() && output.is_terminal()).then(Pty::open).transpose()?.unzip();
    shell.terminal = pty.is_some().then(|| std::env::var("TERM").unwrap_or("dumb".into()));
    let streams = [input.as_fd(), output.as_fd(), errors.as_fd()]
        .map(|own| its_end.as_ref().filter(|_| own.is_terminal()).map_or(own, AsFd::as_fd).try_clone_to_owned());
    Ok((streams.into_iter().collect::<io::Result<_>>()?, pty))
}

pub fn control(ClusterArgs { name, mut request }: ClusterArgs) -> Result<Exit> {
    let (stream, folder) = name.connect().or_bad_input()?;
    let (streams, pty) =
        if let Request::Shell(shell) = &mut request { streams_for(shell)? } else { Default::default() };
    let reply = protocol::ask(stream, &request, streams).or_bad_input()?;
    drop(pty);
    if let Request::Down = request {
        folder.lock()?;
    }
    reply.lines.iter().try_for_each(terminal::print)?;
    // A command on a node may exit with any code.
    std::process::exit(reply.code)
}
