//! A workload that a target file defines by commands.

use super::checker::CheckerProcess;
use super::generator::GeneratorProcess;
use super::spec::OwnWorkload;
use super::templates::Templates;
use crate::{Load, Setup, Workload};
use anyhow::Result;
use checker::{Builtin, Checker};
use std::time::Duration;

pub struct CommandWorkload {
    name: String,
    generate: Vec<String>,
    model: Option<Builtin>,
    check: Option<Vec<String>>,
    timeout: Option<Duration>,
}

impl CommandWorkload {
    pub fn new(name: &str, spec: &OwnWorkload, templates: Templates) -> Result<CommandWorkload> {
        Ok(CommandWorkload {
            name: name.into(),
            generate: templates.words(&spec.generate)?,
            model: spec.model.as_ref().map(|model| model.parse()).transpose().map_err(anyhow::Error::msg)?,
            check: spec.check.as_ref().map(|line| templates.words(line)).transpose()?,
            timeout: spec.timeout,
        })
    }
}

impl Workload for CommandWorkload {
    fn name(&self) -> &str {
        &self.name
    }

    fn load(&self, setup: &Setup) -> Result<Load> {
        Ok(Load::Clients(Box::new(GeneratorProcess::new(
            self.generate.clone(),
            setup.settings.seed,
            self.model.is_some(),
        )?)))
    }

    fn checker(&self) -> Box<dyn Checker> {
        let command = self.check.clone().map(|words| CheckerProcess { words, timeout: self.timeout });
        match (self.model, command) {
            (Some(model), Some(command)) => model.and(command),
            (Some(model), None) => Box::new(model),
            (None, command) => Box::new(command.expect("the file was checked for a model or a command")),
        }
    }

    fn takes_leases(&self) -> bool {
        self.model == Some(Builtin::Lock)
    }

    fn model(&self) -> Option<String> {
        self.model.filter(|_| self.check.is_none()).map(|model| model.to_string())
    }
}
