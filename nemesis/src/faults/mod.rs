//! The faults. To add one, write a file like `packet.rs` and list it in `ALL`.

mod member;
mod migration;
mod own;
mod packet;
mod partition;
mod process;
mod reconfig;
mod snapshot;

use crate::act::Act;
use anyhow::Result;
use futures_util::future::LocalBoxFuture;

const ALL: [Fault; 9] = [
    partition::FAULT,
    packet::FAULT,
    process::KILL,
    process::PAUSE,
    process::POWER,
    snapshot::FAULT,
    member::FAULT,
    reconfig::FAULT,
    migration::FAULT,
];

/// What a variant needs, in place of another fault, if it cuts between a system's groups.
pub(crate) const SHARDED: &str = "sharded";

/// What a plan calls plain joins, leaves and moves, and moves with a fault aimed at them. They run
/// beside whichever faults are asked for.
pub const RECONFIGURATION: [&str; 2] = [reconfig::FAULT.name, migration::FAULT.name];

/// The faults that can be asked for by name.
pub fn fault_names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|fault| fault.name).filter(|name| !RECONFIGURATION.contains(name))
}

pub(crate) fn named(name: &str) -> Fault {
    ALL.into_iter().find(|fault| fault.name == name).unwrap_or(own::FAULT)
}

pub(crate) struct Fault {
    pub name: &'static str,
    pub variants: &'static [Variant],
    /// Starts the fault, announces it, holds it and heals it.
    pub run: for<'a, 'b> fn(&'a mut Act<'b>) -> LocalBoxFuture<'a, Result<()>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Variant {
    pub name: &'static str,
    /// The least and the most seconds.
    pub lasts: (f64, f64),
    /// It exposes a class of bug that little else does, so it comes in every round of the plan.
    pub sharp: bool,
    /// It disturbs too little for other steps to wait for it.
    pub slight: bool,
    /// It is planned only if this other fault was asked for.
    pub needs: Option<&'static str>,
}

const fn variant(name: &'static str, least: f64, most: f64) -> Variant {
    Variant { name, lasts: (least, most), sharp: false, slight: false, needs: None }
}

impl Variant {
    const fn sharp(self) -> Variant {
        Variant { sharp: true, ..self }
    }

    const fn slight(self) -> Variant {
        Variant { slight: true, ..self }
    }

    const fn with(self, fault: &'static str) -> Variant {
        Variant { needs: Some(fault), ..self }
    }
}
