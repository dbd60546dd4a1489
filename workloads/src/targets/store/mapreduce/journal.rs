//! Puts the coordinator's operations on the store into the history.

use crate::api::Recorder;
use anyhow::Result;
use checker::events::{Note, Outcome, Request, Source};
use std::net::SocketAddr;
use system::instruments::JournalEntry;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::spawn_local;

/// Each life of the coordinator gets this many process numbers, one after each unknown outcome.
const PROCESSES_PER_LIFE: usize = 1_000_000;

pub async fn listen(recorder: Recorder) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    spawn_local(async move {
        for life in 1.. {
            let Ok((stream, _)) = listener.accept().await else { return };
            spawn_local(take_down(stream, recorder.clone(), life * PROCESSES_PER_LIFE + 1));
        }
    });
    Ok(address)
}

async fn take_down(stream: TcpStream, recorder: Recorder, mut process: usize) {
    let (incoming, mut replies) = stream.into_split();
    let mut lines = BufReader::new(incoming).lines();
    let mut open = None;
    while let Some(entry) = lines.next_line().await.ok().flatten().and_then(|line| serde_json::from_str(&line).ok()) {
        let outcome = match entry {
            JournalEntry::Invoke { f, key, value } => {
                recorder.invoke(process, open.insert(Request::new(&f, value).on(key)));
                let _ = replies.write_u8(0).await;
                continue;
            }
            JournalEntry::Note(f, value) => {
                recorder.note(Note::parse("monitor", &f, value));
                continue;
            }
            JournalEntry::Ok(value) => Outcome::Ok(value),
            JournalEntry::Fail(reason) => Outcome::Fail(reason),
            JournalEntry::Info(reason) => Outcome::Info(reason),
        };
        let is_unknown = matches!(outcome, Outcome::Info(_));
        if let Some(request) = open.take() {
            recorder.complete(process, &request, outcome, Source::default());
        }
        process += usize::from(is_unknown);
    }
    let died = Outcome::Info("the coordinator died".into());
    open.inspect(|request| recorder.complete(process, request, died, Source::default()));
}
