//! What a node is told first after each start: `init`, and for broadcast its neighbours.

use super::complaints::Mistake;
use super::link::{Failure, Link};
use super::router::{Address, Incarnation, Network};
use serde_json::{Value, json};
use std::rc::Rc;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(50);

/// Sends `init` at once, so that it comes before any other message, and does the rest in the background.
pub(super) fn begin(network: Network, node: Address, incarnation: Rc<Incarnation>, topology: Option<Value>) {
    let names = network.borrow().options.names.clone();
    let mut link = Link::new(network.clone(), node, TICK);
    link.send(json!({"type": "init", "node_id": names[node], "node_ids": names}));
    tokio::task::spawn_local(async move {
        match finish(&mut link, &incarnation, topology).await {
            Ok(()) if !incarnation.ended.is_set() => network.borrow_mut().note_initialized(node),
            Ok(()) => {
                // A node that has closed its output and lives on would otherwise be waited for without end.
                tokio::time::sleep(Duration::from_secs(2)).await;
                let what = || "closed its standard output, and did not answer init".into();
                if !network.borrow().was_ever_initialized(node) {
                    network.borrow().complain(Mistake::NoInit, node, what);
                }
            }
            Err(words) => network.borrow().complain(Mistake::NoInit, node, || words),
        }
    });
}

/// Returns when the node has answered, or has ended. The words of an error follow its name.
async fn finish(link: &mut Link, incarnation: &Incarnation, topology: Option<Value>) -> Result<(), String> {
    await_answer(link, incarnation, "init").await?;
    let Some(topology) = topology.filter(|_| !incarnation.ended.is_set()) else { return Ok(()) };
    link.send(json!({"type": "topology", "topology": topology}));
    await_answer(link, incarnation, "topology").await
}

async fn await_answer(link: &mut Link, incarnation: &Incarnation, kind: &str) -> Result<(), String> {
    let processes = link.network.borrow().site.processes.clone();
    let name = link.network.borrow().options.names[link.node].clone();
    let mut waited = Duration::ZERO;
    while !incarnation.ended.is_set() {
        match link.reply(kind, None).await {
            Ok(_) => break,
            Err(Failure::Malformed(words)) => return Err(words),
            Err(Failure::Refused { code, text }) => {
                return Err(format!("answered {kind} with the error {code} ({:?})", text.unwrap_or_default()));
            }
            Err(Failure::Silence { stray }) if waited >= TIMEOUT => return Err(silence(kind, stray)),
            // The time for which it is paused is not its own.
            Err(_) if processes.is_running(&name) => waited += TICK,
            Err(_) => {}
        }
    }
    Ok(())
}

fn silence(kind: &str, stray: Option<String>) -> String {
    let advice = format!(
        r#"must read standard input line by line, print a message whose body is {{"type": "{kind}_ok", "in_reply_to": <the request's msg_id>}}, end the line, and flush standard output"#
    );
    format!("did not answer {kind} within {} s. It {}", TIMEOUT.as_secs(), stray.unwrap_or(advice))
}
