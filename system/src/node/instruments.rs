//! The part of [`crate::instruments`] that needs the node's types.

use crate::GroupId;
use crate::group::{Handover, MigrationStep};
use crate::instruments::{Bug, Knob, knobs};

/// What only the test suite may switch on.
#[derive(Clone, Default, clap::Args)]
pub struct UnderTest {
    /// Make one deliberate mistake
    #[arg(long)]
    pub plant: Option<Bug>,
    /// Keep a trace, take failpoints, and note what a power cut would lose
    #[arg(long)]
    pub instrumented: bool,
    /// Change one of the limits
    #[arg(long, value_name = "NAME=VALUE", value_parser = knobs::parse)]
    pub knob: Vec<(Knob, u64)>,
}

/// What a leader does again under test, to show that a late step of a move does nothing.
#[derive(Clone)]
pub(super) enum Replay {
    Step(MigrationStep),
    Release { from: GroupId, handover: Handover },
}
