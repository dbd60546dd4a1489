//! Fills the lists of names into the help, so that it knows every part, a user's own too.

use crate::describe::Suite;
use crate::targets::{self, maelstrom};
use clap::Command;
use itertools::Itertools;

/// Replaces words such as `{faults}` in the help of every flag.
pub(super) fn with_names(command: Command, suite: &Suite) -> Command {
    let lists = [
        ("{targets}", targets::names(&suite.added_targets).join(", ")),
        ("{workloads}", suite.all_workloads().iter().map(|workload| workload.name()).unique().join(", ")),
        ("{faults}", suite.faults.iter().map(|fault| fault.name()).join(", ")),
        ("{models}", suite.model_names().join(", ")),
        ("{maelstrom workloads}", maelstrom::WORKLOADS.map(|(name, _)| name).join(", ")),
        (
            "{maelstrom faults}",
            suite.faults_offered(&maelstrom::abilities(1, 1.0, true)).iter().map(|fault| fault.name()).join(", "),
        ),
    ];
    fill(command, &lists)
}

fn fill(command: Command, lists: &[(&str, String)]) -> Command {
    command.mut_subcommands(|subcommand| fill(subcommand, lists)).mut_args(|arg| {
        let Some(help) = arg.get_help().map(ToString::to_string) else { return arg };
        arg.help(lists.iter().fold(help, |help, (word, list)| help.replace(word, list)))
    })
}
