//! Which of the store's nodes still run the program of an older version.

use crate::Site;
use anyhow::Result;
use async_trait::async_trait;
use checker::events::Observation;
use nemesis::{Downgrade, Machine, NodeVersion, Versions};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

const NAMES: [&str; 2] = ["old", "new"];

pub(super) struct StoreVersions {
    site: Site,
    /// The older program, on this machine.
    older: Option<PathBuf>,
    /// The older program on each node's machine, until the node is upgraded. Guests have no entry.
    programs: Rc<RefCell<BTreeMap<String, Option<PathBuf>>>>,
}

impl StoreVersions {
    pub fn new(site: &Site, older: Option<PathBuf>) -> StoreVersions {
        StoreVersions { site: site.clone(), older, programs: Rc::default() }
    }

    /// Gives a new node the older program, unless an upgrade has begun.
    pub async fn add(&self, machine: &Machine) -> Result<()> {
        let Some(older) = &self.older else { return Ok(()) };
        if self.programs.borrow().values().any(Option::is_none) {
            return self.switch(machine.name(), 1).await;
        }
        let mut program = older.clone();
        if let Some(remote) = machine.remote() {
            program = remote.uploads().join("older-shardquake");
            machine.upload(older, &program, 0o755).await?;
        }
        self.programs.borrow_mut().insert(machine.name().into(), Some(program));
        self.site.note(Observation::Version { node: machine.name().into(), version: NAMES[0].into() });
        Ok(())
    }

    /// Says, whenever it is called, what the node is to run in place of this program.
    pub fn older_program(&self, node: &str) -> impl Fn() -> Option<PathBuf> + use<> {
        let (programs, node) = (self.programs.clone(), node.to_owned());
        move || programs.borrow().get(&node)?.clone()
    }
}

#[async_trait(?Send)]
impl Versions for StoreVersions {
    fn of(&self, node: &str) -> Option<NodeVersion> {
        let current = usize::from(self.programs.borrow().get(node)?.is_none());
        // An older version need not be able to open what a newer one has written.
        Some(NodeVersion {
            names: NAMES.map(String::from).into(),
            current,
            downgrade: Downgrade::Never,
            after: Vec::new(),
        })
    }

    async fn switch(&self, node: &str, _: usize) -> Result<()> {
        self.programs.borrow_mut().insert(node.into(), None);
        self.site.note(Observation::Version { node: node.into(), version: NAMES[1].into() });
        Ok(())
    }
}
