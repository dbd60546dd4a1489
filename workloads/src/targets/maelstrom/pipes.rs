//! Starts a node's process with its standard input and output joined to the router.

use super::complaints::Mistake;
use super::message::quoted;
use super::router::{Address, Incarnation, Network};
use anyhow::{Context, Result, ensure};
use nemesis::{Machine, Program};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};

const LONGEST_LINE: u64 = 64 << 20;

/// The program's absolute path, if it can be run.
pub(super) fn find_program(bin: &str) -> Result<PathBuf> {
    let metadata = std::fs::metadata(bin).with_context(|| format!("cannot find --bin {bin}; has it been built?"))?;
    ensure!(metadata.is_file(), "--bin {bin} is not a file");
    ensure!(metadata.permissions().mode() & 0o111 != 0, "--bin {bin} is not executable; try `chmod +x {bin}`");
    let mut start = Vec::new();
    if let Ok(file) = std::fs::File::open(bin) {
        io::Read::read_to_end(&mut io::Read::take(file, 256), &mut start)?;
    }
    let first_line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
    ensure!(
        !(first_line.starts_with(b"#!") && first_line.ends_with(b"\r")),
        "--bin {bin} has Windows line endings, with which its #! line names no program; save it with Unix ones"
    );
    ensure!(
        first_line.starts_with(b"#!") || start.contains(&0),
        "--bin {bin} is text, so it must start with a line such as #!/usr/bin/env python3, and nothing before it"
    );
    Ok(std::path::absolute(Path::new(bin))?)
}

/// Gives the program's path on a machine. A real host gets a copy of it, and of the files beside it that have the same
/// extension, since a script imports those.
pub(super) async fn install(program: &Path, machine: &Machine) -> Result<PathBuf> {
    let Some(remote) = machine.remote() else { return Ok(program.into()) };
    let there = |file: &Path| remote.uploads().join(file.file_name().unwrap_or_default());
    let is_module =
        |file: &PathBuf| file.is_file() && file.extension().is_some_and(|kind| Some(kind) == program.extension());
    let beside = std::fs::read_dir(program.parent().unwrap_or(program))?.flatten().map(|entry| entry.path());
    for file in beside.filter(|file| file == program || is_module(file)) {
        machine.upload(&file, &there(&file), 0o755).await?;
    }
    Ok(there(program))
}

/// Gives a program that is about to start its pipes, and the router their other ends.
pub(super) fn connect(program: &mut Program, node: Address, network: Network) -> io::Result<Rc<Incarnation>> {
    let (its_input, to_it) = io::pipe()?;
    let (from_it, its_output) = io::pipe()?;
    program.pipes = Some((its_input, its_output));
    let (to_it, from_it) = (Sender::from_owned_fd(to_it.into())?, Receiver::from_owned_fd(from_it.into())?);
    let incarnation = network.borrow_mut().connect(node);
    let process = incarnation.clone();
    tokio::task::spawn_local(async move {
        tokio::select! { () = write(to_it, &process, &network) => {}, () = read(from_it, node, &network) => {} }
        network.borrow_mut().disconnect(node, &process);
    });
    Ok(incarnation)
}

/// Never returns, so that a dying node's last lines are still read.
async fn write(mut pipe: Sender, incarnation: &Incarnation, network: &Network) {
    loop {
        incarnation.has_more.notified().await;
        let bytes = network.borrow_mut().take_unwritten(incarnation);
        let _ = pipe.write_all(&bytes).await;
    }
}

async fn read(pipe: Receiver, node: Address, network: &Network) {
    let mut reader = BufReader::with_capacity(64 << 10, pipe);
    let mut line = Vec::new();
    while (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut line).await.is_ok_and(|bytes| bytes > 0) {
        // A shorter line with no end was cut by a kill.
        if line.ends_with(b"\n") {
            network.borrow_mut().take_line(node, &line);
        } else if line.len() as u64 == LONGEST_LINE {
            let what = || format!("printed {}, which goes on for over {} MiB", quoted(&line), LONGEST_LINE >> 20);
            network.borrow().complain(Mistake::Message, node, what);
        }
        line.clear();
        // One node that floods must not keep the others, or the clock, from their turn.
        tokio::task::coop::consume_budget().await;
    }
}
