//! Answers the line protocol for a store.

use super::args::{Args, Question};
use super::connection::{Aborted, Connection};
use crate::targets::protocol::Call;
use anyhow::{Result, ensure};
use checker::events::{Outcome, Request};
use clap::ValueEnum;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

pub(super) async fn serve<S: Connection>(mut args: Args) -> Result<()> {
    if let Some(question) = args.is {
        return confirm::<S>(question, &args).await;
    }
    let mut connection: Option<S> = None;
    let (sender, mut lines) = tokio::sync::mpsc::channel(1);
    // The runtime must stay free, since a connection has keep-alives to send between requests.
    std::thread::spawn(move || std::io::stdin().lines().try_for_each(|line| sender.blocking_send(line)));
    while let Some(line) = lines.recv().await {
        let call = Call::parse(&line?)?;
        args.timeout = call.timeout;
        let mut answer = call.answer(attempt_in_time(&args, &call.request, &mut connection).await);
        if let Some(server) = connection.as_ref().and_then(S::server).or(args.primary) {
            answer["node"] = json!(server.ip());
        }
        println!("{answer}");
    }
    Ok(())
}

async fn confirm<S: Connection>(question: Question, args: &Args) -> Result<()> {
    let leader = question == Question::Leader;
    ensure!(S::is(leader, args).await?, "{} is not {}", args.address, if leader { "leader" } else { "ready" });
    Ok(())
}

/// Silence is `info` even for a read, since the final reads tell a node that refuses from one that hangs.
async fn attempt_in_time<S: Connection>(args: &Args, request: &Request, connection: &mut Option<S>) -> Outcome {
    let (began, timeout) = (Instant::now(), args.timeout.unwrap_or(Duration::MAX));
    match tokio::time::timeout(timeout, attempt(args, request, connection)).await {
        Ok(outcome @ Outcome::Ok(_)) => outcome,
        // A driver that blocks has timeouts of its own, which end in an error.
        Ok(outcome) if began.elapsed() < timeout => outcome,
        _ => {
            *connection = None;
            Outcome::Info(format!("no answer within {timeout:?}"))
        }
    }
}

/// Keeps the connection only if it worked, so that no late reply is left on it.
async fn attempt<S: Connection>(args: &Args, request: &Request, connection: &mut Option<S>) -> Outcome {
    if let Ok(question) = Question::from_str(&request.f, false) {
        let confirmed = confirm::<S>(question, args).await;
        return confirmed.map_or_else(|error| Outcome::Fail(format!("{error:#}")), |()| Outcome::Ok(Value::Null));
    }
    let began = Instant::now();
    let store = if let Some(store) = connection.take() { Ok(store) } else { S::connect(args).await };
    let mut store = match store {
        Ok(store) => store,
        Err(error) => return Outcome::Fail(format!("cannot connect: {error:#}")),
    };
    match store.perform(request).await {
        Ok(outcome) => {
            *connection = Some(store);
            outcome
        }
        Err(error) if error.is::<Aborted>() => {
            if args.timeout.is_none_or(|timeout| began.elapsed() < timeout) {
                *connection = store.roll_back().await.ok().map(|()| store);
            }
            Outcome::Fail(format!("{error:#}"))
        }
        Err(error) if matches!(&*request.f, "get" | "read") => Outcome::Fail(format!("{error:#}")),
        Err(error) => Outcome::Info(format!("{error:#}")),
    }
}
