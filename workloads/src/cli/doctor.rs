//! `shardquake doctor`.

use crate::support::exit::Exit;
use crate::support::{own_program, terminal};
use anyhow::{Context, Result};
use nemesis::{Requirement, Unmet};
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Try only the requirement at this place in the list, in this very process
    #[arg(long, hide = true, value_parser = clap::value_parser!(u8).range(..Requirement::ALL.len() as i64))]
    probe: Option<u8>,
}

/// A probe can leave its process in namespaces that are of no use, so each gets a process of its own.
fn probe_in_child(place: usize) -> Result<Option<Unmet>> {
    let output = own_program::command()?.args(["doctor", "--probe", &place.to_string()]).output()?;
    // A seccomp filter may kill the process that makes a forbidden call.
    serde_json::from_slice(&output.stdout).ok().with_context(|| {
        let errors = terminal::quoted_start(&output.stderr);
        format!(
            "the attempt to use {} ended with {}, and printed {errors}",
            Requirement::ALL[place].name(),
            output.status
        )
    })
}

fn in_words(requirement: Requirement, unmet: Option<&Unmet>) -> String {
    let (name, features) = (requirement.name(), requirement.features());
    match unmet {
        None => format!("ok       {name}"),
        Some(unmet) if unmet.requirement != requirement => {
            format!("untried  {name}, for want of {}", unmet.requirement.name())
        }
        Some(Unmet { cause, remedy, .. }) => {
            format!("MISSING  {name}\n  cause:     {cause}\n  rules out: {features}\n  fix:       {remedy}")
        }
    }
}

pub fn main(args: Args) -> Result<Exit> {
    if let Some(place) = args.probe {
        terminal::print(json!(nemesis::probe(Requirement::ALL[usize::from(place)]).err()))?;
        return Ok(Exit::Valid);
    }
    let outcomes = (0..Requirement::ALL.len()).map(probe_in_child).collect::<Result<Vec<_>>>()?;
    let rows = Requirement::ALL.into_iter().zip(outcomes.iter().map(Option::as_ref));
    if args.json {
        let row = |(requirement, unmet): (Requirement, _)| json!({"requirement": requirement, "features": requirement.features(), "unmet": unmet});
        terminal::print(json!(rows.map(row).collect::<Vec<_>>()))?;
    } else {
        terminal::print(rows.map(|(requirement, unmet)| in_words(requirement, unmet)).collect::<Vec<_>>().join("\n"))?;
    }
    Ok(if outcomes.iter().all(Option::is_none) { Exit::Valid } else { Exit::Invalid })
}
