//! Gives each node its machine's equipment, its files and its command, and starts its process.

use super::command::program_on;
use super::hosts::Setup;
use super::running::{NodeCommand, READY, Running};
use super::spec::{Peer, Question, Restart, Role};
use super::templates::Templates;
use super::{image, logs};
use anyhow::{Result, bail};
use checker::events::Observation;
use nemesis::{Ability, Container, Equipment, Filesystem, RestartPolicy};

/// This many restarts take over a minute, which outlasts any fault that a node may be exiting over.
const MAX_RESTARTS: u32 = 50;

impl NodeCommand {
    /// All of a node's commands as one. Several are run by this program, which stays outside their container.
    fn new(
        role: &Role,
        templates: Templates,
        env: Vec<(String, String)>,
        container: Option<Container>,
    ) -> Result<Self> {
        let mut lines = templates.node_lines(role)?;
        if lines.len() == 1 {
            return Ok(NodeCommand { words: lines.remove(0), env, container });
        }
        let mut words = vec![templates.render("{{ shardquake }}")?, "together".into(), serde_json::to_string(&lines)?];
        words.extend(container.as_ref().map(serde_json::to_string).transpose()?);
        Ok(NodeCommand { words, env: if container.is_some() { Vec::new() } else { env }, container: None })
    }
}

impl Running {
    pub fn start_node(&self, node: &Peer) -> Result<()> {
        let (machine, command) = (self.machine(node).clone(), self.next_commands[node.number - 1].clone());
        self.site.watch_log(&node.name, logs::patterns(self.spec.role(node))?);
        self.site.processes.start(self.machine(node), move || {
            let NodeCommand { words, env, container } = &*command.borrow();
            let mut program = program_on(&machine, words);
            program.container = container.clone();
            program.env.extend(env.iter().map(|(name, value)| (name.into(), Some(value.into()))));
            Ok(program)
        })?;
        let role = self.spec.role(node);
        let codes = role.restart.as_ref().map(Restart::codes).unwrap_or_default();
        let policy = RestartPolicy { codes, most_in_a_row: role.max_restarts.unwrap_or(MAX_RESTARTS) };
        self.site.processes.supervise(&node.name, policy);
        Ok(())
    }

    pub async fn prepare(&self, node: &Peer, filesystems: &[Filesystem]) -> Result<()> {
        let (Running { spec, site, peers, .. }, role, machine) = (self, self.spec.role(node), self.machine(node));
        machine.provision(Equipment {
            filesystem: Some(filesystems[node.group as usize - 1]),
            max_clock_drift: site.needs(Ability::Clocks).then_some(role.max_clock_drift),
            configuration: role.versions().flat_map(|version| version.files.keys().cloned()).collect(),
            ..site.equipment()
        })?;
        if let Some(host) = machine.host() {
            role.aliases.iter().try_for_each(|alias| host.add_alias(&self.templates(node).render(alias)?))?;
        }
        if let Some(remote) = machine.remote() {
            let templates = self.templates_on_machine(node).of_node(node, Some(1));
            let setup = Setup { spec, role, site, peers, machine, remote, templates };
            for node in &spec.in_each_version(node) {
                Setup { role: spec.role(node), templates: templates.of_node(node, Some(1)), ..setup }.supply().await?;
            }
            setup.join_network().await?;
            // The clients would write into somebody else's system.
            let ready = match &role.ready {
                Question::Command(line) => self.templates(node).words(line),
                Question::Standing(answerer) => self.templates(node).answerer_command(answerer, READY),
            };
            if ready.unwrap_or_default().iter().any(|word| word.contains(&node.address.to_string()))
                && self.ask_if_ready(node).await.is_ok()
            {
                bail!("something on {} answers `ready` at {} already; stop it first", remote.host(), node.address);
            }
        }
        self.install(node).await?;
        machine.sync().await
    }

    /// Writes a node's files, and settles the command of its next start. A file whose text is as it was last time is
    /// left alone, since the node may have changed it.
    pub async fn install(&self, node: &Peer) -> Result<()> {
        let (role, machine, templates) = (self.spec.role(node), self.machine(node), self.templates_on_machine(node));
        let env = role.env.iter().map(|(name, template)| Ok((name.clone(), templates.render(template)?)));
        let env = env.collect::<Result<Vec<_>>>()?;
        image::install(&self.spec, node, machine, templates, &env).await?;
        let mut has_written = role.image.is_some();
        for (path, template) in &role.files {
            let text = templates.render(template)?;
            if self.written.borrow_mut().insert((node.number, path.clone()), text.clone()).as_ref() != Some(&text) {
                machine.write(path, text.as_bytes()).await?;
                has_written = true;
            }
        }
        let command = NodeCommand::new(role, templates, env, machine.container())?;
        self.next_commands[node.number - 1].replace(command);
        if let Some(version) = &role.listed {
            self.site.note(Observation::Version { node: node.name.clone(), version: version.name.clone() });
        }
        // A sync saves what the node has left unsynced too, which a later power cut should have the chance to take.
        if has_written { machine.sync().await } else { Ok(()) }
    }

    /// Empties the folder of a node that is down, and installs it anew.
    pub async fn reinstall(&self, node: &Peer) -> Result<()> {
        self.machine(node).wipe().await?;
        self.written.borrow_mut().retain(|(number, _), _| *number != node.number);
        self.install(node).await?;
        self.machine(node).sync().await
    }
}
