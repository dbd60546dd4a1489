//! Where the operations are that have left the builder.

use super::by_key::ByKey;
use super::in_order::InOrder;
use crate::history::{Builder, Compact, Result};
use crate::spool::{Sequence, Spool};

#[derive(Default)]
pub(super) enum Spooled {
    #[default]
    Nothing,
    ByKey(Box<ByKey>),
    InOrder(Box<InOrder>),
}

impl Spooled {
    pub fn by_key(&self) -> Option<&ByKey> {
        if let Spooled::ByKey(by_key) = self { Some(by_key) } else { None }
    }

    pub fn spool(&self) -> Option<&Spool> {
        match self {
            Spooled::Nothing => None,
            Spooled::ByKey(by_key) => Some(&by_key.spool),
            Spooled::InOrder(in_order) => Some(&in_order.spool),
        }
    }

    /// All the operations, apart from those that are spooled by key.
    pub fn sequence<'h>(&'h self, builder: &'h Builder) -> Sequence<'h> {
        match self {
            Spooled::InOrder(in_order) => in_order.sequence(builder),
            _ => Compact { entries: &builder.entries, names: &builder.names }.into(),
        }
    }

    /// Puts it all back, and leaves nothing.
    pub fn restore(&mut self, builder: &mut Builder) -> Result<()> {
        match std::mem::take(self) {
            Spooled::Nothing => Ok(()),
            Spooled::ByKey(by_key) => by_key.restore(builder),
            Spooled::InOrder(in_order) => in_order.restore(builder),
        }
    }
}
