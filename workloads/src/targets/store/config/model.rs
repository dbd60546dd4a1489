//! What a shard controller must do. It says which configurations are acceptable and not how to
//! compute one, so it shares no code, and no mistake, with the store's rebalancer.

use checker::{Call, Checker, History, Model, Options, Report};
use itertools::Itertools;
use serde::Deserialize;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
struct Config {
    num: u64,
    groups: BTreeSet<u32>,
    /// Empty for a configuration that no client ever saw.
    owners: Vec<Option<u32>>,
}

#[derive(Debug)]
enum Input {
    Join(Vec<u32>),
    Leave(Vec<u32>),
    Move(usize, u32),
    Query,
}

/// `seen` holds every configuration that any client was shown, by number. A change of unknown
/// outcome led to one of those, or to one whose owners nobody will ever ask about.
struct Controller {
    seen: HashMap<u64, BTreeSet<Config>>,
}

fn is_best_rebalance(before: &[Option<u32>], after: &Config) -> bool {
    let held = |owners: &[Option<u32>]| {
        let count = |&group: &u32| owners.iter().filter(|&&owner| owner == Some(group)).count();
        after.groups.iter().map(count).collect::<Vec<_>>()
    };
    let (now, shards) = (held(&after.owners), after.owners.len());
    let (Some(least), Some(most)) = (now.iter().min(), now.iter().max()) else {
        return after.owners.iter().all(Option::is_none);
    };
    // Each group can keep up to its share, and as many as there are shards left over can keep one more.
    let (share, extra, had) = (shards / now.len(), shards % now.len(), held(before));
    let can_stay = had.iter().map(|&count| count.min(share)).sum::<usize>()
        + had.iter().filter(|&&count| count > share).count().min(extra);
    let stayed = before.iter().zip(&after.owners).filter(|(before, after)| before == after).count();
    now.iter().sum::<usize>() == shards && most - least <= 1 && stayed == can_stay
}

impl Model for Controller {
    type State = Rc<Config>;
    type Input = Input;
    type Output = Config;

    fn initial(&self) -> Rc<Config> {
        let shards = self.seen.values().flatten().map(|config| config.owners.len()).max().unwrap_or(0);
        Rc::new(Config { owners: vec![None; shards], ..Config::default() })
    }

    fn step(&self, state: &Rc<Config>, input: &Input, output: Option<&Config>) -> impl IntoIterator<Item = Rc<Config>> {
        let mut groups = state.groups.clone();
        let allowed = match input {
            Input::Query => return Vec::from_iter(output.is_none_or(|seen| *seen == **state).then(|| state.clone())),
            Input::Join(joining) => joining.iter().all(|&group| groups.insert(group)),
            Input::Leave(leaving) => leaving.iter().all(|group| groups.remove(group)),
            Input::Move(_, group) => groups.contains(group),
        };
        let num = state.num + 1;
        let candidates = match (output, self.seen.get(&num)) {
            _ if !allowed => return Vec::new(),
            (Some(result), _) => vec![result.clone()],
            (None, Some(seen)) => seen.iter().cloned().collect(),
            (None, None) => return vec![Rc::new(Config { num, groups, owners: Vec::new() })],
        };
        let follows = |next: &Config| match *input {
            Input::Move(shard, group) => {
                let mut moved = state.owners.iter().zip(&next.owners).positions(|(before, after)| before != after);
                next.owners.get(shard) == Some(&Some(group)) && moved.all(|other| other == shard)
            }
            _ => is_best_rebalance(if state.owners.is_empty() { &next.owners } else { &state.owners }, next),
        };
        let same_size = |next: &Config| state.owners.is_empty() || state.owners.len() == next.owners.len();
        let fits = |next: &Config| next.num == num && next.groups == groups && same_size(next) && follows(next);
        candidates.into_iter().filter(fits).map(Rc::new).collect()
    }

    fn is_read_only(&self, input: &Input, _: Option<&Config>) -> bool {
        matches!(input, Input::Query)
    }

    fn describe(&self, input: &Input, output: Option<&Config>) -> String {
        format!("{input:?}").to_lowercase()
            + &output.map_or(String::new(), |config| format!(" → configuration {}", config.num))
    }

    fn show(&self, config: &Rc<Config>) -> String {
        format!("configuration {}", config.num)
    }
}

pub struct ConfigChecker;

impl Checker for ConfigChecker {
    fn check(&self, history: &History, options: &Options) -> Result<Report, checker::Error> {
        let input = |Call { f, value, .. }: &Call| {
            let parsed = match &**f {
                "join" => Vec::deserialize(value).map(Input::Join),
                "leave" => Vec::deserialize(value).map(Input::Leave),
                "move" => <(usize, u32)>::deserialize(value).map(|(shard, group)| Input::Move(shard, group)),
                "query" => Ok(Input::Query),
                _ => return Err(format!("the config model has no operation {f:?}")),
            };
            parsed.map_err(|error| error.to_string())
        };
        let history =
            history.decode(input, |_, output| Config::deserialize(output).map_err(|error| error.to_string()))?;
        let mut controller = Controller { seen: HashMap::new() };
        for config in history.operations().iter().filter_map(|op| op.output()) {
            controller.seen.entry(config.num).or_default().insert(config.clone());
        }
        checker::check_model(&history, &controller, &options.limits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use checker::{Recorder, Verdict};
    use serde_json::{Value, json};

    /// One operation after another. A null result is a timeout.
    fn verdict(steps: &[(&str, Value, Value)]) -> Verdict {
        let recorder = Recorder::new();
        for (process, (f, value, result)) in (0..).zip(steps) {
            let pending = recorder.invoke(process, Call::new(f, value.clone()));
            if result.is_null() {
                pending.info()
            } else {
                pending.ok(json!({"num": result[0], "groups": result[1], "owners": result[2]}))
            }
        }
        ConfigChecker.check(&recorder.finish(), &Options::default()).unwrap().verdict
    }

    #[test]
    fn takes_any_balanced_and_minimal_result_and_no_other() {
        let first = ("join", json!([1, 2]), json!([1, [1, 2], [1, 2, 2, 1]]));
        let then = |f, value, result| verdict(&[first.clone(), (f, value, result)]);
        assert_eq!(then("join", json!([3]), json!([2, [1, 2, 3], [1, 2, 3, 1]])), Verdict::Valid);
        assert_eq!(then("join", json!([3]), json!([2, [1, 2, 3], [3, 2, 2, 1]])), Verdict::Valid);
        assert_eq!(then("join", json!([3]), json!([2, [1, 2, 3], [3, 3, 2, 1]])), Verdict::Invalid, "moves too many");
        assert_eq!(then("join", json!([3]), json!([2, [1, 2, 3], [1, 2, 2, 1]])), Verdict::Invalid, "unbalanced");
        assert_eq!(then("move", json!([0, 2]), json!([2, [1, 2], [2, 2, 2, 1]])), Verdict::Valid);
        assert_eq!(then("move", json!([0, 2]), json!([3, [1, 2], [2, 2, 2, 1]])), Verdict::Invalid, "applied twice");
        assert_eq!(then("query", json!(null), json!([0, [], [null, null, null, null]])), Verdict::Invalid, "stale");
    }

    #[test]
    fn changes_that_timed_out_may_have_happened_unseen() {
        let timeouts = [("join", json!([1]), json!(null)), ("join", json!([2]), json!(null))];
        let then_sees = |result| verdict(&[&timeouts[..], &[("query", json!(null), result)]].concat());
        assert_eq!(then_sees(json!([2, [1, 2], [2, 1]])), Verdict::Valid);
        assert_eq!(then_sees(json!([1, [2], [2, 2]])), Verdict::Valid);
        assert_eq!(then_sees(json!([3, [1, 2], [2, 1]])), Verdict::Invalid);
    }
}
