//! Gathers the dependencies of a whole history.

use super::accesses::{Accesses, Datatype};
use super::dependencies::{Dependencies, Vertices};
use super::{lists, registers, timing};
use rayon::prelude::*;

const KEYS_AT_ONCE: usize = 256;

/// The dependencies that all the keys show.
pub(super) fn infer<'h>(all: &Accesses<'h>) -> Dependencies<'h> {
    let vertices = Vertices::after(all.transactions());
    let infer_key = if all.datatype == Datatype::Lists { lists::infer } else { registers::infer };
    let of_some_keys = |first: u32| {
        let mut found = Dependencies::default();
        (first..all.keys()).take(KEYS_AT_ONCE).for_each(|key| infer_key(all, key, &vertices, &mut found));
        found
    };
    let of_keys = || (0..all.keys()).into_par_iter().step_by(KEYS_AT_ONCE).map(of_some_keys).collect::<Vec<_>>();
    let (mut parts, of_time) = rayon::join(of_keys, || timing::infer(all.history, &vertices));
    parts.push(of_time);
    Dependencies::join(parts, all.transactions(), vertices)
}
