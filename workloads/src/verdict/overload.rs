//! When the machine, and not the system, is to blame for slowness.

use checker::events::MachineLoad;

/// Whether the machine is likely to have slowed the system down much.
pub fn is_busy(machine: &MachineLoad) -> bool {
    exceeds(machine, 3.0, 0.2)
}

/// Whether timeouts say more about the machine than about the system.
pub fn is_overloaded(machine: &MachineLoad) -> bool {
    exceeds(machine, 6.0, 0.5)
}

fn exceeds(machine: &MachineLoad, threads_per_core: f64, share_held_up: f64) -> bool {
    machine.load > threads_per_core * machine.cores.max(1) as f64
        || machine.stalled.max(machine.throttled) > share_held_up
}
