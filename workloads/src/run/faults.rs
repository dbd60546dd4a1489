//! Runs the plan, and puts what came of it in the history.

use crate::api::{Run, Site};
use crate::describe::Prepared;
use checker::events::{DoubtKind, FaultEvent, FaultPhase, Notice};
use nemesis::{Miss, Progress, Scene, Schedule, ScheduledStep, Sites};

/// `hosts` are those of the clients.
pub fn scene<'a>(test: &'a Prepared, run: &Run<'a>, hosts: &'a [String]) -> Scene<'a> {
    // Replies are cut for most of each round, which on the only host would leave no service to test.
    let (spared, clients) = hosts.split_at(usize::from(hosts.len() == 1));
    let mut scene = Scene::new(run.cluster, &run.site.processes, &run.site.links, clients, run.stop);
    scene.abilities = &test.abilities.allows;
    scene.roles = &test.abilities.roles;
    scene.spared_clients = spared;
    scene.failovers = run.site.failovers.clone();
    scene.sites = run.site.sites.clone().unwrap_or_else(|| Sites::after(test.options.earlier_strikes.clone()));
    scene.client_pauses = run.site.client_pauses.clone();
    scene.nodes_must_talk = test.workload.nodes_must_talk();
    scene
}

/// Returns when every step has been healed, with the plan as it was followed.
pub(super) async fn inject(test: &Prepared, site: &Site, scene: &Scene<'_>) -> Schedule {
    let tell = |number, step: &ScheduledStep, progress| site.note(fault_event(number, step, progress));
    // It is no bad input, since `shrink` writes such a plan for a bug that needs no fault.
    if test.options.plan.is_some() && test.schedule.steps.is_empty() {
        site.doubt(DoubtKind::FaultUntested, "the plan has no steps; for a run without faults, use --nemesis none");
    }
    let followed = test.schedule.perform(&test.faults, scene, &tell).await;
    for name in scene.sites_not_reached() {
        site.remark(format!("no node reached the site `{name}` in time, so a step was not held there"));
    }
    if scene.has_missed_every_site() {
        site.doubt(DoubtKind::FaultUntested, "no step struck at the site that it named; results.json lists the sites");
    }
    for fault in scene.cuts_between_silent_nodes() {
        let explanation = format!(
            "the {fault} fault tested nothing, since the nodes that it cut apart sent each other no packet; \
            nodes that never talk need another fault, such as kill"
        );
        site.note(Notice::Untested { fault, explanation });
    }
    scene.failovers.misses().into_iter().for_each(|(fault, miss)| site.note(missed_failover(fault, miss)));
    followed
}

fn missed_failover(fault: String, Miss { names_leader, waited }: Miss) -> Notice {
    let seconds = waited.as_secs();
    let advice = "if the system is not meant to fail over, put `failover = false` in its target file";
    if names_leader {
        let explanation = format!(
            "the {fault} fault tested no failover, since no node took over within {seconds} s of losing the leader; {advice}"
        );
        return Notice::Untested { fault, explanation };
    }
    // Nothing says that the system has a leader to replace.
    let explanation = format!(
        "no failover was seen under {fault}: with one side away, the others took no write for {seconds} s; \
        a `leader` command has the run wait longer, and {advice}"
    );
    Notice::Remark { explanation }
}

pub fn fault_event(number: usize, step: &ScheduledStep, progress: Progress) -> FaultEvent {
    let variant = step.variant.clone();
    let phase = match progress {
        Progress::Started { summary, nodes } => FaultPhase::Start { variant, summary, nodes },
        Progress::Continued { summary, nodes } => FaultPhase::Continue { variant, summary, nodes },
        Progress::Stopped { error } => FaultPhase::Stop { void: error.is_some(), error },
        Progress::Skipped { error } => FaultPhase::Skip { variant, error },
    };
    FaultEvent { step: number, fault: step.fault.clone(), phase }
}
