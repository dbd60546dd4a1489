//! A checker that is a process: the history in, as JSON lines, and one JSON verdict out.

use super::command::on_host;
use crate::support::terminal::quoted_start;
use anyhow::{Context, Result, anyhow, ensure};
use checker::{Anomaly, Checker, History, Operation, Options, Report, Verdict};
use nemesis::{Host, ProcessGroup, StderrTail};
use serde::Deserialize;
use std::collections::HashMap;
use std::io::{BufWriter, PipeWriter, Seek};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use tokio::io::AsyncReadExt;

const MOST_OUTPUT_BYTES: usize = 16 << 20;
const WANTED: &str = r#"a verdict such as {"verdict": "valid"}"#;

pub struct CheckerProcess {
    pub words: Vec<String>,
    /// In place of the check's own.
    pub timeout: Option<Duration>,
}

/// Unknown fields are refused, since a misspelt `anomalies` must not pass for none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Printed {
    verdict: Verdict,
    #[serde(default)]
    anomalies: Vec<PrintedAnomaly>,
    #[serde(default)]
    notes: Vec<String>,
}

#[derive(Deserialize)]
struct PrintedAnomaly {
    kind: String,
    explanation: String,
    #[serde(default)]
    ops: Vec<u64>,
}

impl Checker for CheckerProcess {
    fn check(&self, history: &History, options: &Options) -> Result<Report, checker::Error> {
        let mut report = Report::of(history);
        let judged = StderrTail::capture().map_err(anyhow::Error::from).and_then(|(errors, pipe)| {
            let printed = self.run(history, pipe, self.timeout.unwrap_or(options.limits.timeout));
            printed
                .and_then(|printed| take_in(printed, history, &mut report))
                .map_err(|error| anyhow!("{error:#}{}", errors.clause()))
        });
        if let Err(error) = judged {
            report.doubt(format!("the checker {error:#}"));
        }
        Ok(report)
    }
}

impl CheckerProcess {
    fn run(&self, history: &History, errors: PipeWriter, timeout: Duration) -> Result<Printed> {
        let mut input = tempfile::tempfile()?;
        history.write_json(BufWriter::new(&input))?;
        input.rewind()?;
        let mut command = on_host(&self.words, &Host::default());
        command.stdin(input).stdout(Stdio::piped()).stderr(errors);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let mut group = ProcessGroup::start(command).context("did not start")?;
            let mut printed = Vec::new();
            let ended = tokio::time::timeout(timeout, read_until_exit(&mut group, &mut printed)).await;
            let status = ended.ok().with_context(|| format!("did not end within {timeout:?}"))??;
            parse(&printed, status)
        })
    }
}

/// Does not wait for a program that it has left in the background, which may hold its output open.
async fn read_until_exit(group: &mut ProcessGroup, printed: &mut Vec<u8>) -> Result<ExitStatus> {
    let mut output = group.child.stdout.take().context("has no pipe")?;
    let mut status = None;
    loop {
        if let Some(status) = status
            && rustix::io::ioctl_fionread(&output)? == 0
        {
            return Ok(status);
        }
        tokio::select! {
            read = output.read_buf(printed) => if read? == 0 {
                return Ok(group.child.wait().await?);
            },
            exit = group.child.wait(), if status.is_none() => status = Some(exit?),
        }
        ensure!(printed.len() <= MOST_OUTPUT_BYTES, "printed more than 16 MiB");
    }
}

fn parse(output: &[u8], status: ExitStatus) -> Result<Printed> {
    let shown = quoted_start(output);
    let printed = serde_json::from_slice::<Printed>(output);
    // As in Jepsen, an exit code may go with a verdict that is not valid.
    let explains_itself = printed.as_ref().is_ok_and(|printed| printed.verdict != Verdict::Valid);
    ensure!(status.success() || explains_itself, "ended with {status}, having printed {shown}");
    printed.with_context(|| format!("printed {shown}, and not {WANTED}"))
}

fn take_in(printed: Printed, history: &History, report: &mut Report) -> Result<()> {
    ensure!(printed.verdict != Verdict::Valid || printed.anomalies.is_empty(), "said valid, and listed anomalies");
    let by_index = if printed.anomalies.is_empty() { HashMap::new() } else { by_index(history) };
    for PrintedAnomaly { kind, explanation, ops } in &printed.anomalies {
        let found = |index| {
            by_index.get(index).copied().with_context(|| format!("named the index {index}, which no operation has"))
        };
        let ops: Vec<&Operation> = ops.iter().map(found).collect::<Result<_>>()?;
        report.add(Anomaly::new(kind, explanation.clone()).involving(history, ops));
    }
    match printed.verdict {
        Verdict::Invalid if printed.anomalies.is_empty() => {
            report.add(Anomaly::new("invalid", "The checker said so, and named no anomaly.".into()))
        }
        Verdict::Unknown => report.doubt(printed.notes.first().map_or("the checker said unknown", String::as_str)),
        _ => {}
    }
    report.notes.extend(printed.notes);
    report.notes.dedup();
    Ok(())
}

/// An operation can be named by the index of its invocation or of its completion.
fn by_index(history: &History) -> HashMap<u64, &Operation> {
    let completions = history.operations().iter().filter_map(|op| {
        let (invoked, completed) = op.interval();
        Some((op.index + (completed? - invoked) as u64, op))
    });
    completions.chain(history.operations().iter().map(|op| (op.index, op))).collect()
}
