//! Which checker judges each built-in model.

use crate::collections::Collection;
use crate::options::Builtin;
use crate::transactions::Datatype;

/// The checker that judges a model's histories.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Family {
    Linearizability,
    Transactions(Datatype),
    Collection(Collection),
    Logs,
    Echo,
    /// Linearizability, and then the reasons for refusals.
    LinKv,
}

impl Builtin {
    pub(crate) fn family(self) -> Family {
        match self {
            Builtin::Kv | Builtin::Register | Builtin::CasRegister | Builtin::MultiRegister | Builtin::Mutex => {
                Family::Linearizability
            }
            Builtin::ListAppend => Family::Transactions(Datatype::Lists),
            Builtin::RwRegister => Family::Transactions(Datatype::Registers),
            Builtin::Set => Family::Collection(Collection::Set),
            Builtin::SetFull => Family::Collection(Collection::SetFull),
            Builtin::Counter => Family::Collection(Collection::Counter),
            Builtin::TotalQueue => Family::Collection(Collection::Queue),
            Builtin::UniqueIds => Family::Collection(Collection::Ids),
            Builtin::Bank => Family::Collection(Collection::Bank),
            Builtin::Broadcast | Builtin::GSet => Family::Collection(Collection::ReplicatedSet),
            Builtin::PnCounter | Builtin::GCounter => Family::Collection(Collection::ReplicatedCounter),
            Builtin::Echo => Family::Echo,
            Builtin::LinKv => Family::LinKv,
            Builtin::Log => Family::Logs,
        }
    }
}
