//! The controller's `join`, `leave`, `move` and `query`, on real groups that follow every change.

mod model;

use crate::{Client, Generator, Load, Request, Setup, Workload};
use anyhow::Result;
use async_trait::async_trait;
use checker::Checker;
use serde_json::{Value, json};

/// Groups take configurations one at a time, and must be able to keep up.
const CHANGES_PER_SECOND: f64 = 12.0;

pub struct ConfigChanges(pub system::Shape);

impl Workload for ConfigChanges {
    fn name(&self) -> &str {
        "config"
    }

    fn load(&self, Setup { settings, .. }: &Setup) -> Result<Load> {
        let rate = if settings.rate > 0.0 { settings.rate } else { 20_000.0 };
        let share_of_changes = (CHANGES_PER_SECOND / rate).min(0.5);
        Ok(Load::Clients(Box::new(Requests { shape: self.0, share_of_changes })))
    }

    fn checker(&self) -> Box<dyn Checker> {
        Box::new(model::ConfigChecker)
    }

    fn functions(&self) -> Vec<String> {
        ["join", "leave", "move", "query"].map(String::from).into()
    }

    fn model(&self) -> Option<String> {
        Some(self.name().into())
    }

    fn reconfigures(&self) -> bool {
        true
    }
}

struct Requests {
    shape: system::Shape,
    share_of_changes: f64,
}

fn query() -> Request {
    Request::new("query", ())
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> Result<Request> {
        if client.is_reader || !client.chance(self.share_of_changes) {
            return Ok(query());
        }
        let group = client.draw(1..u64::from(self.shape.groups) + 1);
        Ok(match client.draw(0..10) {
            0..4 => Request::new("join", json!([group])),
            4..7 => Request::new("leave", json!([group])),
            _ => Request::new("move", json!([client.draw(0..self.shape.shards.into()), group])),
        })
    }

    fn preparation(&self, last: Option<&Value>) -> Option<Request> {
        match last.map(|config| config["groups"] == json!([])) {
            None => Some(query()),
            Some(true) => Some(Request::new("join", json!([1]))),
            Some(false) => None,
        }
    }

    async fn final_reads(&mut self) -> Result<Vec<Request>> {
        Ok(vec![query()])
    }
}
