//! Things that a node may rightly do, but seldom does. Under test it does them often, like FoundationDB's
//! `BUGGIFY`, and no answer may change.

use super::knobs::Knob;
use super::rare_paths::Mark;
use rand::seq::IndexedRandom;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

/// Long enough for other writes, and now and then a move, to come before the retry.
const LONGEST_DELAY: Duration = Duration::from_millis(80);
const REPLAYS_KEPT: usize = 12;

/// Whether to say of a write that was applied that its outcome is unknown, as after a change of leader.
pub(crate) async fn withholds_answer() -> bool {
    let permille = Knob::DoubtPermille.value();
    let withholds = permille > 0 && rand::random_range(0..1000) < permille;
    if Mark::AnswerWithheld.reach_if(withholds) {
        tokio::time::sleep(LONGEST_DELAY.mul_f64(rand::random::<f64>().powi(3))).await;
    }
    withholds
}

/// Recent messages on each subject, to be sent again as a stalled sender or a slow network would.
pub(crate) struct Replays<Subject, Message>(Mutex<BTreeMap<Subject, Vec<Message>>>);

impl<Subject: Ord, Message: Clone> Replays<Subject, Message> {
    pub fn new() -> Self {
        Replays(Mutex::default())
    }

    pub fn keep(&self, subject: Subject, message: impl FnOnce() -> Message) {
        if Knob::EchoPercent.value() > 0 {
            let mut all = self.0.lock().unwrap();
            let kept = all.entry(subject).or_default();
            // At random, so that a long move's chunks do not push out all that came before.
            if kept.len() == REPLAYS_KEPT {
                kept.swap_remove(rand::random_range(0..REPLAYS_KEPT));
            }
            kept.push(message());
        }
    }

    pub fn pick(&self, subject: &Subject) -> Option<Message> {
        let is_due = rand::random_range(0..100) < Knob::EchoPercent.value();
        self.0.lock().unwrap().get(subject).filter(|_| is_due)?.choose(&mut rand::rng()).cloned()
    }
}
