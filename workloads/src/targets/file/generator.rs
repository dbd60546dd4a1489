//! A generator that is a process: it is asked for each request, and at the end for the final reads.

use super::command::{Coprocess, on_host};
use crate::support::terminal::quoted_start;
use crate::workloads::shapes;
use crate::{Client, Generator, Outcome, Request};
use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use nemesis::{Host, StderrTail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::io::PipeWriter;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES: u64 = 16 << 20;

/// A request as a generator prints it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Printed {
    f: String,
    #[serde(default)]
    key: Value,
    #[serde(default)]
    value: Value,
}

impl Printed {
    fn into_request(self) -> Request {
        let request = Request::new(&self.f, self.value);
        if self.key.is_null() { request } else { request.on(crate::targets::text::as_text(&self.key)) }
    }
}

pub struct GeneratorProcess {
    words: Vec<String>,
    seed: u64,
    errors: StderrTail,
    error_pipe: PipeWriter,
    coprocess: Option<Coprocess>,
    has_failed: bool,
    /// Whether a built-in model will judge the answers, so that they must have its shapes.
    has_model: bool,
    writes_numbers: bool,
}

impl GeneratorProcess {
    pub fn new(words: Vec<String>, seed: u64, has_model: bool) -> Result<GeneratorProcess> {
        let (errors, error_pipe) = StderrTail::capture()?;
        Ok(GeneratorProcess {
            words,
            seed,
            errors,
            error_pipe,
            coprocess: None,
            has_failed: false,
            has_model,
            writes_numbers: false,
        })
    }

    async fn ask<T: DeserializeOwned>(&mut self, question: Value, wanted: &str) -> Result<T> {
        let answer = tokio::time::timeout(TIMEOUT, self.exchange(question, wanted)).await;
        let answer =
            answer.unwrap_or_else(|_| Err(anyhow!("did not answer within {TIMEOUT:?}; does it flush its output?")));
        self.has_failed = answer.is_err();
        answer.map_err(|error| anyhow!("the generator {error:#}{}", self.errors.clause()))
    }

    async fn exchange<T: DeserializeOwned>(&mut self, question: Value, wanted: &str) -> Result<T> {
        let coprocess = match &mut self.coprocess {
            Some(coprocess) => coprocess,
            none => {
                let started = Coprocess::start(on_host(&self.words, &Host::default()), self.error_pipe.try_clone()?);
                none.insert(started.context("did not start")?)
            }
        };
        // If it has ended, the reading says so.
        let _ = coprocess.send(&format!("{question}\n")).await;
        let Some(line) = coprocess.receive(ANSWER_BYTES).await else {
            let exit = coprocess.exit(Duration::from_secs(1)).await;
            return Err(anyhow!(
                "{}",
                exit.map_or("closed its output".into(), |status| format!("ended with {status}"))
            ));
        };
        ensure!(!line.trim_ascii().is_empty(), "printed an empty line, and not {wanted}");
        serde_json::from_slice(&line).with_context(|| format!("printed {}, and not {wanted}", quoted_start(&line)))
    }
}

fn completion((request, outcome): &(Request, Outcome)) -> Value {
    let (kind, value) = match outcome {
        Outcome::Ok(result) => ("ok", result),
        Outcome::Fail(_) => ("fail", &request.value),
        Outcome::Info(_) => ("info", &request.value),
    };
    json!({"type": kind, "f": request.f, "key": request.key, "value": value})
}

#[async_trait(?Send)]
impl Generator for GeneratorProcess {
    async fn next(&mut self, client: &mut Client) -> Result<Request> {
        let question = json!({
            "phase": "load",
            "seed": self.seed,
            "client": client.number,
            "unique": client.unique(),
            "random": client.draw(0..1 << 31),
            "last": client.last.as_ref().map(completion),
        });
        self.ask(question, r#"a request such as {"f": "read"}"#).await.map(Printed::into_request)
    }

    fn accept(&mut self, request: &Request, result: Value) -> Result<Value, String> {
        match &*request.f {
            "write" | "put" | "append" | "cas" if self.has_model => {
                self.writes_numbers |= request.value.is_number();
                shapes::written(request, &result).map(|_| result)
            }
            "read" | "get"
                if self.writes_numbers && result.as_str().is_some_and(|text| text.parse::<f64>().is_ok()) =>
            {
                Err("numbers were written, so a number that is read must not be in quotes".into())
            }
            _ => Ok(result),
        }
    }

    async fn final_reads(&mut self) -> Result<Vec<Request>> {
        if self.has_failed {
            return Ok(Vec::new());
        }
        let requests: Vec<Printed> =
            self.ask(json!({"phase": "final", "seed": self.seed}), "a list of final requests, such as []").await?;
        Ok(requests.into_iter().map(Printed::into_request).collect())
    }
}
