//! One dispenser, on a network of its own.

use crate::session::Desk;
use shardquake::nemesis::Namespaces;
use shardquake::{
    Abilities, Ability, Cluster, Node, Result, Seat, Session, Settings, Site, System, Target, async_trait,
};
use std::net::SocketAddrV4;

pub struct Dispenser {
    pub lazy: bool,
}

#[async_trait(?Send)]
impl Target for Dispenser {
    fn name(&self) -> &str {
        "dispenser"
    }

    fn abilities(&self, _: &Settings) -> Abilities {
        Abilities::new([Ability::Processes, Ability::Network])
    }

    async fn start(&self, site: &Site) -> Result<Box<dyn Cluster>> {
        let mut network = Namespaces::start(site.links.clone())?;
        let host = network.add_host("desk")?;
        site.start_node("desk", &host, env!("CARGO_BIN_EXE_dispenser"), self.lazy.then_some("--lazy"))?;
        let desk = Desk { from: network.add_host("clients")?, to: SocketAddrV4::new(host.address(), 8000) };
        site.until_ready(async || desk.take().await).await?;
        Ok(Box::new(Running { desk }))
    }
}

struct Running {
    desk: Desk,
}

impl System for Running {
    fn nodes(&self) -> Vec<Node> {
        vec![Node::voter("desk")]
    }
}

impl Cluster for Running {
    fn open(&self, _: &Seat) -> Box<dyn Session> {
        Box::new(self.desk.clone())
    }

    fn client_hosts(&self) -> Vec<String> {
        vec!["clients".into()]
    }
}
