//! The templates and expressions of `[client.http]`: what they may name, and their filters.

use super::spec::{Http, Step, Steps};
use crate::targets::file::origin::Place;
use crate::targets::file::templates::{Scope, environment};
use crate::targets::text::as_text;
use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value, context};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;
use std::collections::HashSet;

/// Without a `value` these would always seem to have found nothing.
const WITH_RESULT: [&str; 6] = ["get", "read", "txn", "dequeue", "drain", "generate"];
const OF_OPERATION: [&str; 3] = ["key", "value", "replies"];
const OF_REPLY: [&str; 4] = ["status", "headers", "body", "json"];
/// Everything but what RFC 3986 calls unreserved.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

type TextFilter = fn(String) -> Result<Value, Error>;

pub struct Language {
    environment: Environment<'static>,
    /// What every template of the node may name.
    variables: Value,
}

/// Serde would turn what is undefined into null, and a slip of the pen would then read as a missing value.
fn to_json(value: &Value) -> Result<Json, Error> {
    fn is_defined(value: &Value) -> bool {
        let is_part_defined = |part: Value| match value.kind() {
            minijinja::value::ValueKind::Map => value.get_item(&part).is_ok_and(|item| is_defined(&item)),
            _ => is_defined(&part),
        };
        let mut parts = value.as_object().and_then(|object| object.try_iter()).into_iter().flatten();
        !value.is_undefined() && parts.all(is_part_defined)
    }
    if is_defined(value) { serde_json::to_value(value).map_err(invalid) } else { Err(ErrorKind::UndefinedError.into()) }
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

/// A filter of text, which takes a number as its digits and lets `none` pass.
fn of_text(filter: TextFilter) -> impl Fn(Value) -> Result<Value, Error> {
    move |value| if value.is_none() { Ok(value) } else { filter(as_text(&to_json(&value)?)) }
}

impl Language {
    pub fn new(scope: &Scope) -> Language {
        let mut environment = environment(scope.floats.clone());
        // Many servers leave out a field that is false or empty.
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.add_filter("tojson", |value: Value| to_json(&value).map(|json| json.to_string()));
        let filters: [(_, TextFilter); 5] = [
            ("fromjson", |text| text.parse::<Json>().map(Value::from_serialize).map_err(invalid)),
            ("urlencode", |text| Ok(utf8_percent_encode(&text, RESERVED).to_string().into())),
            ("b64encode", |text| Ok(BASE64_STANDARD.encode(text).into())),
            ("b64decode", |text| Ok(String::from_utf8_lossy(&BASE64_STANDARD.decode(text).map_err(invalid)?).into())),
            // Garbage is kept, so that the checker sees it too.
            ("number", |text| Ok(text.parse::<i64>().map_or_else(|_| text.into(), Value::from))),
        ];
        filters.into_iter().for_each(|(name, filter)| environment.add_filter(name, of_text(filter)));
        Language { environment, variables: Value::from_serialize(&scope.variables) }
    }

    pub fn render(&self, template: &str, names: &Value) -> Result<String, Error> {
        self.environment.render_str(template, context! { ..names.clone(), ..self.variables.clone() })
    }

    fn evaluate(&self, expression: &str, names: &Value) -> Result<Value, Error> {
        self.environment.compile_expression(expression)?.eval(context! { ..names.clone(), ..self.variables.clone() })
    }

    pub fn value(&self, expression: &str, names: &Value) -> Result<Json, Error> {
        to_json(&self.evaluate(expression, names)?)
    }

    /// A rule that does not fit the reply, as when it looks into JSON that is not there, does not hold.
    pub fn holds(&self, rule: &str, names: &Value) -> Result<bool, Error> {
        match self.evaluate(rule, names) {
            Err(error) if matches!(error.kind(), ErrorKind::UndefinedError | ErrorKind::InvalidOperation) => Ok(false),
            outcome => outcome.map(|value| value.is_true()),
        }
    }

    /// Finds the mistakes that need no reply. `at` gives the place of a key of the table.
    pub fn check(&self, http: &Http, at: impl Fn(&str) -> Place) -> Result<()> {
        self.check_template(&http.url).map_err(|error| at("url").error(error))?;
        for (name, template) in &http.headers {
            self.check_template(template).map_err(|error| at(&format!("headers.{name}")).error(error))?;
        }
        for (f, steps) in &http.operations {
            let has_value = steps.0.last().is_some_and(|step| step.value.is_some());
            ensure!(has_value || !WITH_RESULT.contains(&&**f), "{}: it needs a `value` to say what it found", at(f));
            self.check_steps(steps, &http.url, |key| at(&format!("{f}.{key}")))?;
        }
        Ok(())
    }

    pub fn check_steps(&self, Steps(steps): &Steps, url: &str, at: impl Fn(&str) -> Place) -> Result<()> {
        for (index, step) in steps.iter().enumerate() {
            let at = |key: &str| if steps.len() == 1 { at(key) } else { at(&format!("{index}.{key}")) };
            self.check_step(step, at)?;
            let is_last = index + 1 == steps.len();
            ensure!(is_last || step.value.is_none(), "{}: only the last request has one; use `replies`", at("value"));
            let has_path = step.request.split_once(' ').is_some_and(|(_, target)| target.starts_with('/'));
            ensure!(!has_path || !url.is_empty(), "{}: it has a path, and there is no client.http.url", at("request"));
        }
        Ok(())
    }

    fn check_step(&self, step: &Step, at: impl Fn(&str) -> Place) -> Result<()> {
        let starts_with_method = step.request.starts_with(|first: char| first.is_ascii_uppercase() || first == '{');
        ensure!(starts_with_method, "{}: it must start with a method, as in \"GET /path\"", at("request"));
        let headers = step.headers.iter().map(|(name, template)| (format!("headers.{name}"), template));
        let body = step.body.iter().map(|template| ("body".into(), template));
        for (key, template) in headers.chain(body).chain([("request".into(), &step.request)]) {
            self.check_template(template).map_err(|error| at(&key).error(error))?;
        }
        let Step { ok, fail, info, value, .. } = step;
        for (key, rule) in
            [("ok", Some(ok)), ("fail", fail.as_ref()), ("info", info.as_ref()), ("value", value.as_ref())]
        {
            rule.map_or(Ok(()), |rule| self.check_expression(rule)).map_err(|error| at(key).error(error))?;
        }
        Ok(())
    }

    fn check_template(&self, template: &str) -> Result<()> {
        self.check_names(self.environment.template_from_str(template)?.undeclared_variables(false), &OF_OPERATION)
    }

    fn check_expression(&self, expression: &str) -> Result<()> {
        ensure!(!expression.contains("{{"), "this is an expression, so it needs no {{{{ }}}}");
        let used = self.environment.compile_expression(expression)?.undeclared_variables(false);
        self.check_names(used, &[&OF_OPERATION[..], &OF_REPLY].concat())
    }

    fn check_names(&self, used: HashSet<String>, own: &[&str]) -> Result<()> {
        let of_node = self.variables.try_iter()?.map(|name| name.to_string());
        let known: Vec<String> = own.iter().map(|&name| name.into()).chain(of_node).collect();
        let is_function = |name: &String| self.environment.globals().any(|(global, _)| global == name);
        match used.iter().filter(|name| !known.contains(name) && !is_function(name)).min() {
            Some(name) => bail!("there is no variable {name}; the variables here are {}", known.join(", ")),
            None => Ok(()),
        }
    }
}
