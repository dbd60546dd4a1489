//! The table of built-in faults: what each is called, what it needs, and where its variants and its steps are.

use super::{
    clock, corrupt, disk, failpoint, member, migration, packet, partition, process, reconfig, snapshot, upgrade,
};
use crate::Ability::{self, *};
use crate::{Act, Fault, Variant};
use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;
use std::sync::Arc;

/// What a plan calls plain joins, leaves and moves, and moves with a fault aimed at them. They run
/// beside whichever faults are asked for.
pub const RECONFIGURATION: [&str; 2] = ["reconfig", "migration"];

const CLOCK: Builtin = Builtin {
    may_prove_impossible: true,
    ..fault("clock", &[Clocks], clock::VARIANTS, |act| Box::pin(clock::run(act)))
};

/// The faults that can be asked for by name.
pub fn builtin_faults() -> Vec<Arc<dyn Fault>> {
    let faults = [
        fault("partition", &[Network], partition::VARIANTS, |act| Box::pin(partition::run(act))),
        fault("packet", &[Packets], packet::VARIANTS, |act| Box::pin(packet::run(act))),
        fault("kill", &[Processes], process::KILL_VARIANTS, |act| Box::pin(process::signal(act, Act::kill, "killed"))),
        fault("pause", &[Processes], process::PAUSE_VARIANTS, |act| Box::pin(process::pause(act))),
        fault("power", &[Processes, Power], process::POWER_VARIANTS, |act| Box::pin(process::cut_power(act))),
        fault("snapshot", &[Network, Processes, Snapshots], snapshot::VARIANTS, |act| Box::pin(snapshot::run(act))),
        fault("member", &[Members], member::VARIANTS, |act| Box::pin(member::run(act))),
        fault("failpoint", &[Network, Processes, Power, Snapshots, Failpoints], failpoint::VARIANTS, |act| {
            Box::pin(failpoint::run(act))
        }),
        Builtin {
            // A system may keep nothing on disk.
            may_prove_impossible: true,
            ..fault("disk", &[Processes, DiskErrors], disk::VARIANTS, |act| Box::pin(disk::run(act)))
        },
        Builtin {
            // Few systems promise to survive it.
            is_part_of_all: false,
            ..fault("corrupt", &[Processes, DataFiles], corrupt::VARIANTS, |act| Box::pin(corrupt::run(act)))
        },
        CLOCK,
        fault("upgrade", &[Processes, Versions], upgrade::VARIANTS, |act| Box::pin(upgrade::run(act))),
    ];
    faults.map(|fault| Arc::new(fault) as _).into()
}

/// The `clock` fault, for a target whose `all` is to leave it out.
pub fn clock_by_name_only() -> Arc<dyn Fault> {
    Arc::new(Builtin { is_part_of_all: false, ..CLOCK })
}

/// The faults that [`RECONFIGURATION`] names, in its order.
pub fn reconfiguration_faults() -> [Arc<dyn Fault>; 2] {
    let plain = fault("reconfig", &[Shards], reconfig::VARIANTS, |act| Box::pin(reconfig::run(act)));
    let aimed =
        fault("migration", &[Network, Processes, Shards], migration::VARIANTS, |act| Box::pin(migration::run(act)));
    [Arc::new(plain), Arc::new(aimed)]
}

type Run = for<'a> fn(&'a mut Act<'_>) -> LocalBoxFuture<'a, Result<()>>;

/// Each field gives what the method of [`Fault`] with that name does.
struct Builtin {
    name: &'static str,
    needs: &'static [Ability],
    variants: &'static [Variant],
    run: Run,
    is_part_of_all: bool,
    may_prove_impossible: bool,
}

const fn fault(name: &'static str, needs: &'static [Ability], variants: &'static [Variant], run: Run) -> Builtin {
    Builtin { name, needs, variants, run, is_part_of_all: true, may_prove_impossible: false }
}

#[async_trait(?Send)]
impl Fault for Builtin {
    fn name(&self) -> &str {
        self.name
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        (self.run)(act).await
    }

    fn variants(&self) -> Vec<Variant> {
        self.variants.into()
    }

    fn needs(&self) -> &[Ability] {
        self.needs
    }

    fn is_part_of_all(&self) -> bool {
        self.is_part_of_all
    }

    fn may_prove_impossible(&self) -> bool {
        self.may_prove_impossible
    }
}
