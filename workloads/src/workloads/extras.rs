//! The knobs by which a target asks for more than the plain load. Each is off for a target without it.

use crate::api::{Knob, Setup};

/// On a quarter of the keys, this share of the writes are deletes.
const DELETE_PERCENT: &str = "delete_percent";
/// On another quarter, which takes no appends, this share of the writes are `cas`.
const CAS_PERCENT: &str = "cas_percent";
/// Of all writes, those that go to a key which then lies untouched until the final reads.
const COLD_PERMILLE: &str = "cold_permille";
/// The size of a rare large value.
const LARGE_VALUE_BYTES: &str = "large_value_bytes";

/// For a target whose client knows `delete`, and `cas` on strings.
#[cfg_attr(not(feature = "store"), expect(dead_code, reason = "only the store has these knobs"))]
pub fn load_knobs() -> Vec<Knob> {
    vec![
        Knob::feature(DELETE_PERCENT, &[3, 10, 30], 100),
        Knob::feature(CAS_PERCENT, &[50, 90], 100),
        Knob::feature(COLD_PERMILLE, &[10, 30], 1000),
        Knob::feature(LARGE_VALUE_BYTES, &[5_000, 5_000, 70_000], 1_000_000),
    ]
}

#[derive(Clone, Copy)]
pub(super) struct Extras {
    pub deletes: f64,
    pub swaps: f64,
    pub cold: f64,
    pub large_value_bytes: usize,
}

impl Extras {
    pub fn of(setup: &Setup) -> Extras {
        Extras {
            deletes: setup.knob(DELETE_PERCENT) as f64 / 100.0,
            swaps: setup.knob(CAS_PERCENT) as f64 / 100.0,
            cold: setup.knob(COLD_PERMILLE) as f64 / 1000.0,
            large_value_bytes: setup.knob(LARGE_VALUE_BYTES) as usize,
        }
    }
}
