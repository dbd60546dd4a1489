//! Fills in what run folders of the first release lack. Nothing else looks at names or words to decide.

use crate::events::{Event, EventKind, Mishap, Outcome};
use crate::folder::info::{Scope, Settings};

pub(crate) fn scope(settings: &Settings) -> Scope {
    let (model, functions): (_, &[&str]) = match &*settings.workload {
        "append" => (Some("kv"), &["get", "put", "append"]),
        "register" => (Some("cas-register"), &["read", "write", "cas"]),
        "config" => (Some("config"), &["join", "leave", "move", "query"]),
        "mapreduce" => (Some("mapreduce"), &["read", "write", "cas"]),
        _ => (None, &[]),
    };
    Scope {
        functions: functions.iter().map(|&f| f.into()).collect(),
        model: model.map(String::from),
        paced: settings.workload != "mapreduce",
        sharded: settings.target == "shardkv",
        faults: settings.nemesis.clone(),
        ..Scope::default()
    }
}

pub(crate) fn event(mut event: Event) -> Event {
    if let EventKind::Complete { outcome: Outcome::Info(error), source, .. } = &mut event.kind {
        let signs = [
            ("the client printed", Mishap::Malformed),
            ("the client died", Mishap::Died),
            ("cannot start the client", Mishap::NotStarted),
        ];
        source.mishap = signs.into_iter().find(|(words, _)| error.starts_with(words)).map(|(_, mishap)| mishap);
    }
    event
}
