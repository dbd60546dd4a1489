//! Answers the line protocol for a store.

use super::args::{Args, Question};
use super::connection::{Aborted, Connection};
use anyhow::{Result, ensure};
use checker::events::{Outcome, Request};
use serde_json::{Value, json};

pub(super) async fn serve<S: Connection>(args: &Args) -> Result<()> {
    if let Some(question) = args.is {
        let leader = question == Question::Leader;
        ensure!(S::is(leader, args).await?, "{} is not {}", args.address, if leader { "leader" } else { "ready" });
        return Ok(());
    }
    let mut connection: Option<S> = None;
    let (sender, mut lines) = tokio::sync::mpsc::channel(1);
    // The runtime must stay free, since a connection has keep-alives to send between requests.
    std::thread::spawn(move || std::io::stdin().lines().try_for_each(|line| sender.blocking_send(line)));
    while let Some(line) = lines.recv().await {
        let line: Value = line?.parse()?;
        let request: Request = serde_json::from_value(line.clone())?;
        let mut answer = match attempt(args, &request, &mut connection).await {
            Outcome::Ok(value) => json!({"id": line["id"], "type": "ok", "value": value}),
            Outcome::Fail(error) => json!({"id": line["id"], "type": "fail", "error": error}),
            Outcome::Info(error) => json!({"id": line["id"], "type": "info", "error": error}),
        };
        if let Some(server) = connection.as_ref().and_then(S::server).or(args.primary) {
            answer["node"] = json!(server.ip());
        }
        println!("{answer}");
    }
    Ok(())
}

/// Keeps the connection only if it worked.
async fn attempt<S: Connection>(args: &Args, request: &Request, connection: &mut Option<S>) -> Outcome {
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
            *connection = store.roll_back().await.ok().map(|()| store);
            Outcome::Fail(format!("{error:#}"))
        }
        Err(error) if matches!(&*request.f, "get" | "read") => Outcome::Fail(format!("{error:#}")),
        Err(error) => Outcome::Info(format!("{error:#}")),
    }
}
