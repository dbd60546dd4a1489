//! Finds the mistakes in `[client.http]` that need no reply.

use super::language::Language;
use super::spec::{Http, Step, Steps};
use crate::targets::file::origin::Place;
use anyhow::{Result, bail, ensure};
use minijinja::context;
use std::collections::{BTreeMap, HashSet};
use ureq::http::{HeaderName, Uri};

/// Without a `value` these would always seem to have found nothing.
const WITH_RESULT: [&str; 6] = ["get", "read", "txn", "dequeue", "drain", "generate"];
const OF_OPERATION: [&str; 3] = ["key", "value", "replies"];
const OF_REPLY: [&str; 4] = ["status", "headers", "body", "json"];
/// Each takes a compilation.
const MOST_NAMES_TRIED: usize = 32;

pub struct Check {
    pub language: Language,
    /// Only with real hosts are the clients on this machine's own network, where a tunnel may lead to a node.
    pub is_remote: bool,
}

impl Check {
    /// `at` gives the place of a key of the table.
    pub fn client(&self, http: &Http, at: impl Fn(&str) -> Place) -> Result<()> {
        self.template(&http.url).map_err(|error| at("url").error(error))?;
        if let Some(url) = self.language.evaluator().render(&http.url, &context! {}).ok().filter(|url| !url.is_empty())
        {
            self.url(&url).map_err(|error| at("url").error(error))?;
        }
        self.headers(&http.headers, &at)?;
        for (f, steps) in &http.operations {
            let has_value = steps.0.last().is_some_and(|step| step.value.is_some());
            ensure!(has_value || !WITH_RESULT.contains(&&**f), "{}: it needs a `value` to say what it found", at(f));
            self.steps(steps, &http.url, |key| at(&format!("{f}.{key}")))?;
        }
        Ok(())
    }

    pub fn steps(&self, Steps(steps): &Steps, url: &str, at: impl Fn(&str) -> Place) -> Result<()> {
        for (index, step) in steps.iter().enumerate() {
            let at = |key: &str| if steps.len() == 1 { at(key) } else { at(&format!("{index}.{key}")) };
            self.step(step, at)?;
            let is_last = index + 1 == steps.len();
            ensure!(is_last || step.value.is_none(), "{}: only the last request has one; use `replies`", at("value"));
            self.request(&step.request, url).map_err(|error| at("request").error(error))?;
        }
        Ok(())
    }

    fn step(&self, step: &Step, at: impl Fn(&str) -> Place) -> Result<()> {
        self.headers(&step.headers, &at)?;
        let Step { request, body, ok, fail, info, value, .. } = step;
        for (key, template) in [("request", Some(request)), ("body", body.as_ref())] {
            template.map_or(Ok(()), |template| self.template(template)).map_err(|error| at(key).error(error))?;
        }
        for (key, rule) in
            [("ok", Some(ok)), ("fail", fail.as_ref()), ("info", info.as_ref()), ("value", value.as_ref())]
        {
            rule.map_or(Ok(()), |rule| self.expression(rule)).map_err(|error| at(key).error(error))?;
        }
        Ok(())
    }

    fn headers(&self, headers: &BTreeMap<String, String>, at: impl Fn(&str) -> Place) -> Result<()> {
        for (name, template) in headers {
            let place = at(&format!("headers.{name}"));
            ensure!(name.parse::<HeaderName>().is_ok(), "{place}: no header can have this name");
            self.template(template).map_err(|error| place.error(error))?;
        }
        Ok(())
    }

    /// Of a template that needs an operation, only what stands before the first markup is known.
    fn request(&self, template: &str, url: &str) -> Result<()> {
        const FORM: &str = "it must be a method, a space, and a path or a URL, as in \"GET /path\"";
        let whole = self.language.evaluator().render(template, &context! {}).ok();
        let start = whole.as_deref().or(template.split('{').next()).unwrap_or_default();
        let (method, target) = start.split_once(' ').unwrap_or((start, ""));
        ensure!(!method.contains(|letter: char| letter.is_lowercase() || letter == '/'), FORM);
        if target.starts_with('/') {
            ensure!(!url.is_empty(), "it has a path, and there is no client.http.url");
        } else if whole.is_some() {
            ensure!(target.contains(':'), FORM);
            self.url(target)?;
        } else {
            ensure!(target.is_empty() || target.starts_with("http"), FORM);
        }
        Ok(())
    }

    fn url(&self, text: &str) -> Result<()> {
        let url = text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let Some(url) = url else { bail!("{text:?} is no URL, such as http://{{{{ address }}}}:8000") };
        if let Some(host @ ("localhost" | "127.0.0.1" | "[::1]")) = url.host().filter(|_| !self.is_remote) {
            bail!("a client has an address of its own, so {host} is not the node; write {{{{ address }}}}");
        }
        Ok(())
    }

    fn template(&self, template: &str) -> Result<()> {
        let environment = &self.language.environment;
        self.names(environment.template_from_str(template)?.undeclared_variables(false), &OF_OPERATION)?;
        self.filters(template, |source| environment.template_from_str(source).is_ok())
    }

    fn expression(&self, expression: &str) -> Result<()> {
        let environment = &self.language.environment;
        ensure!(!expression.contains("{{"), "this is an expression, so it needs no {{{{ }}}}");
        let used = environment.compile_expression(expression)?.undeclared_variables(false);
        self.names(used, &[&OF_OPERATION[..], &OF_REPLY].concat())?;
        let compiles = |source: &str| environment.compile_expression(source).is_ok();
        if let Some(name) = name_after('.', expression, |_, rest| rest.starts_with('('), compiles) {
            bail!("values have no methods such as {name}(); use a filter, a test or `in`");
        }
        self.filters(expression, compiles)
    }

    fn names(&self, used: HashSet<String>, own: &[&str]) -> Result<()> {
        let Language { environment, variables } = &self.language;
        let of_node = variables.try_iter()?.map(|name| name.to_string());
        let known: Vec<String> = own.iter().map(|&name| name.into()).chain(of_node).collect();
        let is_function = |name: &String| environment.globals().any(|(global, _)| global == name);
        match used.iter().filter(|name| !known.contains(name) && !is_function(name)).min() {
            Some(name) => bail!("there is no variable {name}; the variables here are {}", known.join(", ")),
            None => Ok(()),
        }
    }

    /// MiniJinja looks a filter up only when it is reached, which may be late in a run.
    fn filters(&self, source: &str, compiles: impl Fn(&str) -> bool) -> Result<()> {
        let is_unknown = |name: &str, _: &str| {
            !self.language.evaluator().holds("name is filter", &context! { name }).unwrap_or(true)
        };
        name_after('|', source, is_unknown, compiles).map_or(Ok(()), |name| bail!("there is no filter {name}"))
    }
}

/// The first name in the code of `source` that follows `mark`, and that `is_wanted` takes with the text after it.
/// A mark is code, and not text, if the source no longer compiles with that mark doubled.
fn name_after(
    mark: char,
    source: &str,
    is_wanted: impl Fn(&str, &str) -> bool,
    compiles: impl Fn(&str) -> bool,
) -> Option<&str> {
    let names = source.match_indices(mark).filter_map(|(position, _)| {
        let rest = source[position + 1..].trim_start();
        let name = rest.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next()?;
        is_wanted(name, &rest[name.len()..]).then_some((position, name))
    });
    let is_code = |position: usize| !compiles(&format!("{}{mark}{}", &source[..position], &source[position..]));
    names.take(MOST_NAMES_TRIED).find_map(|(position, name)| is_code(position).then_some(name))
}
