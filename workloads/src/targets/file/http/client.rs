//! Sends an operation's requests, each once, and judges the replies by the file's rules.

use super::language::{Evaluator, Language};
use super::resolver::DirectResolver;
use super::spec::{Http, Step};
use crate::support::terminal::quoted_start;
use crate::targets::file::templates::Scope;
use crate::targets::protocol::Call;
use anyhow::{Context, Result, anyhow, bail};
use checker::events::Outcome;
use minijinja::value::Object;
use minijinja::{Value, context};
use serde_json::{Value as Json, json};
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};
use ureq::tls::TlsConfig;
use ureq::unversioned::transport::DefaultConnector;
use ureq::{Agent, Body, http};

/// A larger reply is refused, so that a server cannot fill the memory.
const REPLY_BYTES: u64 = 8 << 20;

struct Client<'a> {
    http: &'a Http,
    evaluator: Evaluator<'a>,
    agent: Agent,
}

/// Answers the line protocol. The argument is the JSON of an [`Http`] and a [`Scope`].
pub fn serve_http(description: &str) -> Result<()> {
    let (http, scope): (Http, Scope) = serde_json::from_str(description)?;
    let language = Language::new(&scope);
    let mut client = Client::new(&http, &language);
    for line in std::io::stdin().lines() {
        let call = Call::parse(&line?)?;
        println!("{}", client.perform(&call).map_or_else(|error| call.give_up(&error), |outcome| call.answer(outcome)));
    }
    Ok(())
}

/// What the rules may name.
fn read_reply(mut response: http::Response<Body>) -> Result<Json, ureq::Error> {
    let body = response.body_mut().with_config().limit(REPLY_BYTES).read_to_vec()?;
    let header = |(name, value): (&http::HeaderName, &http::HeaderValue)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    let headers: BTreeMap<String, String> = response.headers().iter().map(header).collect();
    let mut reply =
        json!({"status": response.status().as_u16(), "headers": headers, "body": String::from_utf8_lossy(&body)});
    if let Ok(json) = serde_json::from_slice(&body) {
        reply["json"] = json;
    }
    Ok(reply)
}

/// A reply before the names of its request. Most rules name little of it, so a part is converted only when it is named.
#[derive(Debug)]
struct WithReply {
    reply: Arc<Json>,
    names: Value,
}

impl Object for WithReply {
    fn get_value(self: &Arc<Self>, name: &Value) -> Option<Value> {
        let of_request = || self.names.get_item(name).ok().filter(|value| !value.is_undefined());
        self.reply.get(name.as_str()?).map(Value::from_serialize).or_else(of_request)
    }
}

fn summary(reply: &Json) -> String {
    format!("{} {}", reply["status"], quoted_start(reply["body"].as_str().unwrap_or_default().as_bytes()))
}

impl<'a> Client<'a> {
    fn new(http: &'a Http, language: &'a Language) -> Client<'a> {
        #[allow(deprecated, reason = "it lacks only post-quantum key exchange, and needs only a C compiler to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        // The nodes are the test's own, and no authority vouches for them.
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider).disable_verification(true);
        // To follow a redirect is to send the request again, and only the file can know that this is safe.
        let config = Agent::config_builder()
            .max_redirects(0)
            .http_status_as_error(false)
            .allow_non_standard_methods(true)
            .proxy(None)
            .tls_config(tls.build());
        let agent = Agent::with_parts(config.build(), DefaultConnector::default(), DirectResolver::default());
        Client { http, evaluator: language.evaluator(), agent }
    }

    /// An error is a mistake in the target file, or a reply that it did not foresee.
    fn perform(&mut self, call: &Call) -> Result<Outcome> {
        let (began, request) = (Instant::now(), &call.request);
        let f = &request.f;
        let steps = &self.http.operations.get(f).with_context(|| format!("client.http has no operation {f}"))?.0;
        let mut replies: Vec<Arc<Json>> = Vec::new();
        let mut result = Json::Null;
        for step in steps {
            let names = context! { key => request.key, value => request.value, replies };
            let message = self.message(step, &names).with_context(|| format!("cannot make the request of {f}"))?;
            let reply = match self.send(message, call.timeout.map(|timeout| timeout.saturating_sub(began.elapsed()))) {
                Ok(reply) => Arc::new(reply),
                // An earlier request of the operation may have been a write.
                Err(ureq::Error::Io(error)) if error.kind() == ErrorKind::ConnectionRefused && replies.is_empty() => {
                    return Ok(Outcome::Fail(format!("cannot connect: {error}")));
                }
                Err(error @ (ureq::Error::BadUri(_) | ureq::Error::BodyExceedsLimit(_))) => bail!("in {f}: {error}"),
                Err(ureq::Error::Timeout(_)) => {
                    return Ok(Outcome::Info(format!("no answer within {:?}", call.timeout.unwrap_or_default())));
                }
                Err(error) => return Ok(Outcome::Info(error.to_string())),
            };
            let names = Value::from_object(WithReply { reply: reply.clone(), names });
            match self.judge(step, &reply, &names).map_err(|error| anyhow!("in {f}: {error:#}: {}", summary(&reply)))? {
                Outcome::Ok(value) => result = value,
                other => return Ok(other),
            }
            replies.push(reply);
        }
        Ok(Outcome::Ok(result))
    }

    fn message(&mut self, step: &'a Step, names: &Value) -> Result<http::Request<Option<String>>> {
        let mut render = |template: &'a String| self.evaluator.render(template, names);
        let line = render(&step.request)?;
        let (method, target) = line.split_once(' ').context("it should be a method, a space, and a path or a URL")?;
        let base = if target.starts_with('/') { render(&self.http.url)? } else { String::new() };
        let url = format!("{}{target}", base.trim_end_matches('/'));
        let mut message = http::Request::new(step.body.as_ref().map(&mut render).transpose()?);
        *message.method_mut() = method.parse().with_context(|| format!("{method:?} is no method"))?;
        *message.uri_mut() = url.parse().with_context(|| format!("{url:?} is no URL, and may need `urlencode`"))?;
        for (name, template) in self.http.headers.iter().chain(&step.headers) {
            message.headers_mut().insert(name.parse::<http::HeaderName>()?, render(template)?.parse()?);
        }
        Ok(message)
    }

    fn send(&self, message: http::Request<Option<String>>, timeout: Option<Duration>) -> Result<Json, ureq::Error> {
        let (head, body) = message.into_parts();
        // Without a body, ureq would send these in chunks, which simple servers cannot read.
        let needs_body = [http::Method::POST, http::Method::PUT, http::Method::PATCH].contains(&head.method);
        read_reply(match body.or(needs_body.then(String::new)) {
            Some(body) => self.run(http::Request::from_parts(head, body), timeout)?,
            None => self.run(http::Request::from_parts(head, ()), timeout)?,
        })
    }

    fn run(
        &self,
        message: http::Request<impl ureq::AsSendBody>,
        timeout: Option<Duration>,
    ) -> Result<http::Response<Body>, ureq::Error> {
        self.agent.run(self.agent.configure_request(message).timeout_global(timeout).build())
    }

    fn judge(&mut self, step: &'a Step, reply: &Json, names: &Value) -> Result<Outcome> {
        let mut holds = |rule: Option<&'a String>| rule.map_or(Ok(false), |rule| self.evaluator.holds(rule, names));
        Ok(match (holds(step.info.as_ref())?, holds(step.fail.as_ref())?, holds(Some(&step.ok))?) {
            (true, ..) | (false, false, false) => Outcome::Info(summary(reply)),
            (false, true, true) => bail!("both `ok` and `fail` hold"),
            (false, true, false) => Outcome::Fail(summary(reply)),
            (false, false, true) => {
                let value = step.value.as_ref().map(|expression| self.evaluator.value(expression, names)).transpose();
                Outcome::Ok(value.context("cannot take the `value`")?.unwrap_or_default())
            }
        })
    }
}
