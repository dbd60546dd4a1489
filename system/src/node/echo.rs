//! What a leader does twice under test, to show that a late step of a move does nothing.

use crate::GroupId;
use crate::group::{Handover, Step};

#[derive(Clone)]
pub(super) enum Echo {
    Step(Step),
    Release { from: GroupId, handover: Handover },
}
