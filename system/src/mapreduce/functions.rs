//! The map and reduce functions: the built-in ones, and the user's commands.

use super::input::Split;
use super::job::{Builtin, Program};
use super::messages::Attempt;
use super::shuffle::key_and_value;
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Seek, SeekFrom, Write};
use std::process::{Command, Stdio};
use unicode_segmentation::UnicodeSegmentation;

/// One map task's pairs are sorted in memory.
const MAP_OUTPUT_BYTES: u64 = 1 << 30;
const ERROR_BYTES: u64 = 2000;

type Lines<'a> = &'a mut dyn Iterator<Item = io::Result<String>>;

pub(super) fn map(program: &Program, attempt: &Attempt, split: &Split) -> Result<String> {
    let text = split.read()?;
    let builtin = match program {
        Program::Builtin(builtin) => builtin,
        Program::Commands { map, .. } => {
            let mut pairs = tempfile::tempfile()?;
            run(map, attempt, &split.name, &mut text.lines().map(|line| Ok(line.into())), &pairs)?;
            ensure!(
                pairs.metadata()?.len() <= MAP_OUTPUT_BYTES,
                "the map command wrote over 1 GiB for one task; lower --split-bytes"
            );
            pairs.rewind()?;
            return io::read_to_string(pairs).context("cannot read the map command's output");
        }
    };
    let mut counts = HashMap::<&str, u64>::new();
    // Line by line, so that one accent does not take a whole split off the fast path for ASCII.
    text.lines().flat_map(str::unicode_words).for_each(|word| *counts.entry(word).or_default() += 1);
    let file = split.name.replace(['\n', '\r'], " ");
    let pair = |(word, count)| match builtin {
        Builtin::WordCount => format!("{word}\t{count}\n"),
        Builtin::InvertedIndex => format!("{word}\t{file}\n"),
    };
    Ok(counts.into_iter().map(pair).collect())
}

pub(super) fn reduce(program: &Program, attempt: &Attempt, lines: Lines, output: &File) -> Result<()> {
    let builtin = match program {
        Program::Builtin(builtin) => builtin,
        Program::Commands { reduce, .. } => return run(reduce, attempt, "", lines, output),
    };
    let (mut out, mut lines) = (BufWriter::new(output), lines.peekable());
    while let Some(first) = lines.next().transpose()? {
        let (key, value) = key_and_value(&first);
        let mut values = vec![value.to_owned()];
        while let Some(line) = lines.next_if(|line| line.as_ref().is_ok_and(|line| key_and_value(line).0 == key)) {
            values.push(key_and_value(&line?).1.into());
        }
        let reduced = match builtin {
            Builtin::WordCount => values.iter().map(|count| count.parse::<u64>()).sum::<Result<u64, _>>()?.to_string(),
            Builtin::InvertedIndex => values.iter().sorted().dedup().join("\t"),
        };
        writeln!(out, "{key}\t{reduced}")?;
    }
    Ok(out.flush()?)
}

/// Its output goes to files, so that it can never block on us while we feed it.
fn run(command: &str, attempt: &Attempt, file: &str, mut lines: Lines, output: &File) -> Result<()> {
    let mut errors = tempfile::tempfile()?;
    let variables = [
        ("MAPREDUCE_TASK", attempt.task.to_string()),
        ("MAPREDUCE_ATTEMPT", attempt.number.to_string()),
        ("MAPREDUCE_FILE", file.into()),
    ];
    let mut child = Command::new("sh")
        .args(["-c", command])
        .envs(variables)
        .stdin(Stdio::piped())
        .stdout(output.try_clone()?)
        .stderr(errors.try_clone()?)
        .spawn()?;
    let mut input = BufWriter::new(child.stdin.take().expect("it is piped"));
    let fed = (&mut lines).try_for_each(|line| writeln!(input, "{}", line?)).and_then(|()| input.flush());
    drop(input);
    let status = child.wait()?;
    errors.seek(SeekFrom::Start(errors.metadata()?.len().saturating_sub(ERROR_BYTES)))?;
    let mut said = Vec::new();
    io::copy(&mut errors, &mut said)?;
    ensure!(status.success(), "`{command}` ended with {status}: {}", String::from_utf8_lossy(&said).trim());
    // A command need not read all its input.
    fed.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error.into()) })
}
