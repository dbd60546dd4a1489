//! The templates and expressions of `[client.http]`: what they may name, and their filters.

use crate::targets::file::templates::{Scope, environment};
use crate::targets::text::as_text;
use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{Environment, Error, ErrorKind, Expression, Template, UndefinedBehavior, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;
use std::collections::btree_map::{BTreeMap, Entry};

/// Everything but what RFC 3986 calls unreserved.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

type TextFilter = fn(String) -> Result<Value, Error>;

pub struct Language {
    pub(super) environment: Environment<'static>,
    /// What every template of the node may name.
    pub(super) variables: Value,
}

/// Renders templates and evaluates expressions, and compiles each only once.
pub struct Evaluator<'a> {
    environment: &'a Environment<'a>,
    templates: BTreeMap<&'a str, Template<'a, 'a>>,
    expressions: BTreeMap<&'a str, Expression<'a, 'a>>,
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
        for (name, value) in scope.variables.as_object().into_iter().flatten() {
            environment.add_global(name.clone(), Value::from_serialize(value));
        }
        Language { environment, variables: Value::from_serialize(&scope.variables) }
    }

    pub fn evaluator(&self) -> Evaluator<'_> {
        Evaluator { environment: &self.environment, templates: BTreeMap::new(), expressions: BTreeMap::new() }
    }
}

impl<'a> Evaluator<'a> {
    pub fn render(&mut self, template: &'a str, names: &Value) -> Result<String, Error> {
        match self.templates.entry(template) {
            Entry::Occupied(compiled) => compiled.get().render(names),
            Entry::Vacant(place) => place.insert(self.environment.template_from_str(template)?).render(names),
        }
    }

    fn evaluate(&mut self, expression: &'a str, names: &Value) -> Result<Value, Error> {
        match self.expressions.entry(expression) {
            Entry::Occupied(compiled) => compiled.get().eval(names),
            Entry::Vacant(place) => place.insert(self.environment.compile_expression(expression)?).eval(names),
        }
    }

    pub fn value(&mut self, expression: &'a str, names: &Value) -> Result<Json, Error> {
        to_json(&self.evaluate(expression, names)?)
    }

    /// A rule that does not fit the reply, as when it looks into JSON that is not there, does not hold.
    pub fn holds(&mut self, rule: &'a str, names: &Value) -> Result<bool, Error> {
        match self.evaluate(rule, names) {
            Err(error) if matches!(error.kind(), ErrorKind::UndefinedError | ErrorKind::InvalidOperation) => Ok(false),
            outcome => outcome.map(|value| value.is_true()),
        }
    }
}
