//! Why a run proved nothing.

use serde::{Deserialize, Serialize};

/// One reason for the verdict unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Doubt {
    /// What failed, or was left out.
    pub kind: DoubtKind,
    /// The reason in words.
    pub explanation: String,
}

impl Doubt {
    /// A doubt of this kind, with its reason in words.
    pub fn new(kind: DoubtKind, explanation: impl Into<String>) -> Doubt {
        Doubt { kind, explanation: explanation.into() }
    }
}

/// What failed, or was left out. None of these is the system's fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DoubtKind {
    /// One of the workload's kinds of operation never succeeded.
    OperationUntested,
    /// A fault that was asked for never had an effect.
    FaultUntested,
    /// Reconfiguration was on, and nothing was reconfigured.
    ReconfigurationUntested,
    /// Too little was served while the faults acted.
    TooLittleService,
    /// The machine was too busy for timeouts to mean anything.
    Machine,
    /// A client broke the protocol, or did not run.
    Client,
    /// The workload's generator failed.
    Generator,
    /// The checker failed, or reached a limit.
    Checker,
    /// A fault could not be healed.
    Healing,
    /// The run ended before its final reads, or its history is not whole.
    Incomplete,
    /// Anything else went wrong in the harness.
    #[default]
    #[serde(other)]
    Harness,
}
