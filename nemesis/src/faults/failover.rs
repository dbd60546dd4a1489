//! Holds a fault on a leader until the others have replaced it. One that is healed sooner tests no failover.

use crate::{Act, Group, Miss};
use std::convert::Infallible;
use std::time::{Duration, Instant};

const POLL_MILLISECONDS: u64 = 50;
/// The old leader and the new one get this long to serve side by side.
const AFTER_FAILOVER: Duration = Duration::from_millis(1500);

enum Wait {
    /// Another node leads, and has acknowledged a write.
    TookOver(String),
    /// Another node has claimed to lead since this long into the step, but has acknowledged no write.
    Elected(String, Duration),
    /// No leader is named, and the nodes that are left have acknowledged a write.
    WroteAgain,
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
    let time_lost = scene.pace.delay() - delay_before;
    let (event, took, remark) = match wait {
        Wait::TookOver(leader) => (format!("{leader} took over"), took, ""),
        Wait::Elected(leader, after) => {
            scene.pace.make_up_for(time_lost);
            (format!("{leader} took over"), after, ", but was not seen to acknowledge a write")
        }
        Wait::WroteAgain if act.is_over() => ("writes succeeded again".into(), took, ""),
        // Where no leader is named, prompt writes may only mean that the step has missed the leader.
        Wait::WroteAgain | Wait::Abandoned => return,
        Wait::InVain => {
            scene.failovers.note_miss(fault, Miss { names_leader, waited: took });
            return scene.pace.make_up_for(time_lost);
        }
    };
    scene.failovers.note_failover(fault, took);
    act.announce(format!("{event} after {:.1} s{remark}", took.as_secs_f64()), &[]);
    in_overtime(act, is_first, act.wait(AFTER_FAILOVER.as_millis() as u64)).await;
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
        if let Some(leader) = scene.system.leader(group.id).await.filter(|leader| !away.contains(leader)) {
            let after = began.elapsed();
            return if new_leader_writes(act, away).await {
                Wait::TookOver(leader)
            } else {
                Wait::Elected(leader, after)
            };
        }
        if group.leader.is_none() && scene.failovers.has_written_without(away, began) {
            return Wait::WroteAgain;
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

/// Waits for a write, since a failover is not over without one. MongoDB's new leader can still catch up with the old
/// one, and Redis Sentinel can still call a promotion off. Neither then loses anything.
async fn new_leader_writes(act: &Act<'_>, away: &[String]) -> bool {
    let (failovers, elected) = (&act.scene.failovers, Instant::now());
    let timeout = failovers.timeout_for_first_write();
    while !failovers.has_written_without(away, elected) {
        if elected.elapsed() >= timeout || act.scene.stop.is_set() {
            failovers.note_no_first_write();
            return false;
        }
        act.wait(POLL_MILLISECONDS).await;
    }
    true
}
