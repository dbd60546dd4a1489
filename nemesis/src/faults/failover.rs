//! Holds a fault on a leader until the others have replaced it. One that is healed sooner tests no failover.

use crate::{Act, Group, Miss};
use std::convert::Infallible;
use std::time::{Duration, Instant};

const POLL_MILLISECONDS: u64 = 50;
/// The old leader and the new one get this long to serve side by side.
const AFTER_FAILOVER: Duration = Duration::from_millis(1500);

enum Wait {
    FailedOver {
        leader: Option<String>,
    },
    InVain,
    /// The run is ending, or the group is short of a member that cannot come back before this fault is healed.
    Abandoned,
}

/// As [`Act::hold`], for a step that keeps the nodes in `away` from the rest of their group.
pub(super) async fn hold_through_failover(act: &mut Act<'_>, group: &Group, away: &[String]) {
    let scene = act.scene;
    let left = group.nodes[..group.voters].iter().filter(|node| !away.contains(node)).count();
    // A pair has no majority to leave, but a standby may take over all the same.
    let can_fail_over = left >= group.majority() || (group.voters == 2 && left == 1);
    let may_depose = group.leader.as_ref().map_or(scene.failovers.has_seen_writes(), |leader| away.contains(leader));
    // Two steps that waited at once could each keep the other's failover from happening.
    if act.step.awaits_failover
        && can_fail_over
        && may_depose
        && let Ok(_turn) = scene.failover_waits.try_lock()
    {
        await_failover(act, group, away).await;
    }
    act.hold().await;
}

/// As [`Act::hold`], for a step that the system may or may not answer with a failover.
pub(super) async fn hold_as_long_as_a_failover(act: &Act<'_>) {
    let began = Instant::now();
    act.hold().await;
    if let Some(took) = act.scene.failovers.longest().filter(|_| act.step.awaits_failover) {
        let _later_steps = act.scene.pace.stop_clock();
        act.scene.stop.until((began + took + AFTER_FAILOVER).into()).await;
    }
}

async fn await_failover(act: &mut Act<'_>, group: &Group, away: &[String]) {
    let (scene, fault) = (act.scene, &act.step.fault);
    let names_leader = group.leader.is_some();
    let timeout = scene.failovers.timeout(fault, names_leader);
    let is_first = scene.failovers.longest_under(fault).is_none() && !timeout.is_zero();
    let _load = (is_first && names_leader).then(|| scene.pace.extend_load());
    let began = Instant::now();
    let delay_before = scene.pace.delay();
    let wait = in_overtime(act, is_first, watch(act, group, away, began, timeout)).await;
    let took = began.elapsed();
    match wait {
        // Where no leader is named, prompt writes may only mean that the step has missed the leader.
        Wait::FailedOver { leader: None } if !act.is_over() => {}
        Wait::FailedOver { leader } => {
            scene.failovers.note_failover(fault, took);
            let event = leader.map_or("writes succeeded again".into(), |leader| format!("{leader} took over"));
            act.announce(format!("{event} after {:.1} s", took.as_secs_f64()), &[]);
            in_overtime(act, is_first, act.wait(AFTER_FAILOVER.as_millis() as u64)).await;
        }
        Wait::InVain => {
            scene.failovers.note_miss(fault, Miss { names_leader, waited: took });
            scene.pace.make_up_for(scene.pace.delay() - delay_before);
        }
        Wait::Abandoned => {}
    }
}

/// Does the work, and puts later steps off for as long as it runs past the step's planned end.
async fn in_overtime<T>(act: &Act<'_>, extends_load: bool, work: impl Future<Output = T>) -> T {
    let overtime = async {
        act.hold().await;
        let _later_steps = act.scene.pace.stop_clock();
        let _load = extends_load.then(|| act.scene.pace.extend_load());
        std::future::pending::<Infallible>().await
    };
    tokio::select! {
        biased;
        outcome = work => outcome,
        never = overtime => match never {},
    }
}

async fn watch(act: &Act<'_>, group: &Group, away: &[String], began: Instant, timeout: Duration) -> Wait {
    let scene = act.scene;
    loop {
        let leader = scene.system.leader(group.id).await.filter(|leader| !away.contains(leader));
        if leader.is_some() {
            until_new_leader_writes(act, away).await;
            return Wait::FailedOver { leader };
        }
        if group.leader.is_none() && scene.failovers.has_written_without(away, began) {
            return Wait::FailedOver { leader };
        }
        if scene.stop.is_set() || (act.is_over() && scene.member_changes.try_lock().is_err()) {
            return Wait::Abandoned;
        }
        if act.is_over() && began.elapsed() >= timeout {
            return Wait::InVain;
        }
        act.wait(POLL_MILLISECONDS).await;
    }
}

/// A new leader that has taken no write can still catch up with the old one, as MongoDB's does, and lose nothing.
async fn until_new_leader_writes(act: &Act<'_>, away: &[String]) {
    let (failovers, elected) = (&act.scene.failovers, Instant::now());
    let timeout = failovers.timeout_for_first_write();
    while !failovers.has_written_without(away, elected) && !act.scene.stop.is_set() {
        if elected.elapsed() >= timeout {
            return failovers.note_no_first_write();
        }
        act.wait(POLL_MILLISECONDS).await;
    }
}
