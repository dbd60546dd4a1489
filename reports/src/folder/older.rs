//! Fills in what the run folders of earlier releases lack. Only here is anything inferred from the
//! built-in store's name or from the words of a message.

use super::info::{RunInfo, Scope, Settings};
use checker::events::{ClientError, Event, EventKind, Note, Observation, Outcome};

const STORE: &str = "shardkv";
/// The store's groups had no names in the history.
const GROUPS: [(u32, &str); 2] = [(0, "the controller"), (u32::MAX, "the guests")];
/// The first release told of a client's error only in words.
const CLIENT_ERRORS: [(&str, ClientError); 3] = [
    ("the client printed", ClientError::Malformed),
    ("the client died", ClientError::Died),
    ("cannot start the client", ClientError::NotStarted),
];

/// The scope of a run of the first release, which wrote none.
pub fn scope(settings: &Settings) -> Scope {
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
        sharded: settings.target == STORE,
        faults: settings.nemesis.clone(),
        ..Scope::default()
    }
}

/// A function that fills in what the events of this run lack.
pub fn upgrade(info: &RunInfo) -> impl Fn(Event) -> Event + use<> {
    let is_first_release = info.scope.is_none();
    let is_store = info.settings.target == STORE;
    move |mut event| {
        match &mut event.kind {
            EventKind::Complete { outcome: Outcome::Info(error), source, .. } if is_first_release => {
                source.client_error =
                    CLIENT_ERRORS.into_iter().find(|(words, _)| error.starts_with(words)).map(|(_, kind)| kind);
            }
            EventKind::Note(Note::Observation(Observation::Group { group, name: name @ None, .. })) if is_store => {
                *name = GROUPS.into_iter().find(|(number, _)| number == group).map(|(_, name)| name.into());
            }
            _ => {}
        }
        event
    }
}
