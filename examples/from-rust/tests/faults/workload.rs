//! Clients take tickets, and no two may get the same.

use shardquake::{Anomaly, Checker, History, Load, Report, Request, Result, Setup, Workload};
use std::collections::HashMap;

pub struct Tickets;

impl Workload for Tickets {
    fn name(&self) -> &str {
        "tickets"
    }

    fn load(&self, _: &Setup) -> Result<Load> {
        Ok(Load::from_fn(|_| Request::new("take", ())))
    }

    fn checker(&self) -> Box<dyn Checker> {
        Box::new(each_ticket_once)
    }
}

fn each_ticket_once(history: &History) -> Report {
    let mut report = Report::of(history);
    let mut holders = HashMap::new();
    for op in history.operations() {
        if let Some(ticket) = op.output()
            && let Some(earlier) = holders.insert(ticket, op)
        {
            let anomaly = Anomaly::new("duplicate-ticket", format!("Ticket {ticket} was handed out twice."));
            report.add(anomaly.involving(history, [earlier, op]));
        }
    }
    report
}
