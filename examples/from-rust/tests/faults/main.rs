//! Fault tests with a target, a workload and a fault of our own.

mod fault;
mod session;
mod target;
mod workload;

use shardquake::{Result, Test, Verdict};
use std::time::Duration;

fn test(lazy: bool) -> Test {
    Test::new(target::Dispenser { lazy })
        .workload(workload::Tickets)
        .fault(fault::Flap)
        .fault_interval(Duration::from_secs(1))
        .rate(200)
        .concurrency(4)
        .time_limit(Duration::from_secs(6))
}

#[test]
fn no_ticket_is_handed_out_twice() -> Result<()> {
    test(false).run()?.assert_valid();
    Ok(())
}

#[test]
fn nor_when_packets_are_lost() -> Result<()> {
    test(false).faults(["packet"]).run()?.assert_valid();
    Ok(())
}

#[test]
fn lazy_saving_is_caught() -> Result<()> {
    let results = test(true).run()?;
    assert_eq!(results.verdict, Verdict::Invalid, "{results}");
    assert_eq!(results.anomalies[0].kind, "duplicate-ticket");
    Ok(())
}
