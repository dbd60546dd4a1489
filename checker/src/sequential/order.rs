//! Looks for a sequential order of one execution.
//!
//! Steps are placed in the order in which they ended, each after whatever it needs: its process's previous step, the
//! write that it found, and for a write the reads of the value that it replaces. Needs that go round in a circle show
//! that one of the circle's writes should have come before the write that it replaces. Each such way out is tried in
//! turn. A circle with no way out refutes the decisions that it rests on, or the execution if there are none.

use super::sources::Execution;
use super::steps::{Id, Steps};
use super::violation::Violation;
use crate::options::{Budget, Exhausted};
use crate::report::{MOST_OPS, Relation};
use foldhash::HashMap;
use itertools::Itertools;
use std::collections::BTreeSet;

/// Why one step must be placed before another.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Process,
    /// The second found what the first wrote.
    Source,
    /// The first found this write's value, which the second replaces.
    Replaces(Id),
    /// The decision with this number says so.
    Decided(usize),
}

type Circle = Vec<(Id, Id, Need)>;

/// The write `first` is to come before the write `second`, whose value `read` found.
#[derive(Clone, Copy)]
struct WayOut {
    first: Id,
    second: Id,
    read: Id,
}

/// What some circles rest on.
#[derive(Default)]
struct Grounds {
    decisions: BTreeSet<usize>,
    steps: BTreeSet<Id>,
    /// Whether there was more than one case to refute.
    has_cases: bool,
}

struct Decision {
    /// The last is in force, and the others are yet to be tried.
    ways_out: Vec<WayOut>,
    /// The circle that called for it, and those that refuted its earlier ways out.
    grounds: Grounds,
}

struct Placed {
    id: Id,
    replaced: Id,
    /// The place in the agenda that was being worked on.
    turn: usize,
}

/// A step that waits for others, with how many reads of which write it has got past.
struct Waiting {
    id: Id,
    /// Why the step below it on the stack needs it.
    need: Need,
    passed: (Id, usize),
}

struct Planner<'a> {
    steps: &'a Steps<'a>,
    /// For each step, the write that it directly follows, and the read that says so.
    source: Vec<Option<(Id, Id)>>,
    /// For each write and initial value, the steps that directly follow it.
    followers: Vec<Vec<Id>>,
    decisions: Vec<Decision>,
    /// For each write, the decisions that put another before it.
    decided: HashMap<Id, Vec<usize>>,
    order: Vec<Placed>,
    is_placed: Vec<bool>,
    is_waiting: Vec<bool>,
    /// The last write that has been placed on each key.
    latest: Vec<Id>,
    turn: usize,
}

pub(super) fn find(execution: &Execution, budget: &mut Budget) -> Result<Result<Vec<Id>, Violation>, Exhausted> {
    let steps = execution.steps;
    let mut planner = match Violation::of_unwritten_value(execution).map_or_else(|| Planner::new(execution), Err) {
        Ok(planner) => planner,
        Err(violation) => return Ok(Err(violation)),
    };
    let acknowledged = steps.iter().filter(|(_, step)| step.is_ok());
    let agenda: Vec<Id> = acknowledged.sorted_by_key(|(_, step)| step.op.ret).map(|(id, _)| id).collect();
    while let Some(&id) = agenda.get(planner.turn) {
        budget.step(0)?;
        let Some(circle) = planner.place(id) else {
            planner.turn += 1;
            continue;
        };
        let circle = shortened(steps, circle);
        let (reasons, named) = (planner.reasons(&circle), planner.named(&circle));
        if let Err(grounds) = planner.get_out_of(&circle) {
            return Ok(Err(refutation(execution, &circle, &reasons, named, grounds)));
        }
    }
    Ok(Ok(planner.order.iter().map(|placed| placed.id).collect()))
}

impl<'a> Planner<'a> {
    fn new(execution: &Execution<'a>) -> Result<Planner<'a>, Violation> {
        let steps = execution.steps;
        let mut source = vec![None; steps.len()];
        let mut followers = vec![Vec::new(); steps.len() + steps.keys()];
        for (read, chain) in execution.reads() {
            for (&write, &next) in chain.iter().chain([&read]).tuple_windows() {
                match source[next as usize] {
                    None => {
                        source[next as usize] = Some((write, read));
                        followers[write as usize].push(next);
                    }
                    Some((known, _)) if known == write => {}
                    Some((_, other)) => {
                        let [one, another, append] = [other, read, next].map(|id| steps.describe(id));
                        let explanation = format!("{one} and {another} disagree on what came just before {append}.");
                        return Err(Violation::new(
                            execution,
                            "incompatible-order",
                            explanation,
                            vec![read, other, next],
                        ));
                    }
                }
            }
        }
        Ok(Planner {
            steps,
            source,
            followers,
            decisions: Vec::new(),
            decided: HashMap::default(),
            order: Vec::new(),
            is_placed: vec![false; steps.len()],
            is_waiting: vec![false; steps.len()],
            latest: (0..steps.keys()).map(|key| steps.initial(key)).collect(),
            turn: 0,
        })
    }

    fn way_out(&self, decision: usize) -> WayOut {
        *self.decisions[decision].ways_out.last().expect("a decision is dropped with its last way out")
    }

    fn is_missing(&self, id: Id) -> bool {
        !self.steps.is_initial(id) && !self.is_placed[id as usize]
    }

    fn next_need(&self, Waiting { id, passed, .. }: &mut Waiting) -> Option<(Id, Need)> {
        let (id, step) = (*id, self.steps.get(*id));
        let previous = self.steps.previous(id).map(|previous| (previous, Need::Process));
        let source = self.source[id as usize].map(|(write, _)| (write, Need::Source));
        let decisions = self.decided.get(&id).into_iter().flatten();
        let decided = decisions.map(|&decision| (self.way_out(decision).first, Need::Decided(decision)));
        let need = previous.into_iter().chain(source).chain(decided).find(|&(other, _)| self.is_missing(other));
        if need.is_some() || step.writes.is_none() {
            return need;
        }
        let latest = self.latest[step.key];
        if passed.0 != latest {
            *passed = (latest, 0);
        }
        let followers = &self.followers[latest as usize];
        passed.1 += followers[passed.1..].iter().position(|&other| other != id && self.is_missing(other))?;
        Some((followers[passed.1], Need::Replaces(latest)))
    }

    /// Places a step and all that it needs, unless that goes round in a circle.
    fn place(&mut self, id: Id) -> Option<Circle> {
        let waiting = |id, need| Waiting { id, need, passed: (id, 0) };
        let mut stack = Vec::from_iter(self.is_missing(id).then(|| waiting(id, Need::Process)));
        while let Some(top) = stack.last_mut() {
            let id = top.id;
            self.is_waiting[id as usize] = true;
            match self.next_need(top) {
                Some((other, need)) if self.is_waiting[other as usize] => {
                    stack.iter().for_each(|waiting| self.is_waiting[waiting.id as usize] = false);
                    let pairs = stack
                        .iter()
                        .rev()
                        .tuple_windows::<(&Waiting, &Waiting)>()
                        .take_while(|(above, _)| above.id != other);
                    let rest = pairs.map(|(above, below)| (above.id, below.id, above.need));
                    return Some([(other, id, need)].into_iter().chain(rest).collect());
                }
                Some((other, need)) => stack.push(waiting(other, need)),
                None => {
                    let step = self.steps.get(id);
                    self.order.push(Placed { id, replaced: self.latest[step.key], turn: self.turn });
                    if step.writes.is_some() {
                        self.latest[step.key] = id;
                    }
                    (self.is_placed[id as usize], self.is_waiting[id as usize]) = (true, false);
                    stack.pop();
                }
            }
        }
        None
    }

    /// Takes the next way out of this circle, or of the latest decision that it rests on.
    fn get_out_of(&mut self, circle: &Circle) -> Result<(), Grounds> {
        let mut decision = self.decision_on(circle);
        while decision.ways_out.is_empty() {
            let mut grounds = decision.grounds;
            let Some(latest) = grounds.decisions.pop_last() else { return Err(grounds) };
            decision = self.undo_decisions_from(latest);
            decision.ways_out.pop();
            decision.grounds.decisions.extend(grounds.decisions);
            // The larger set is kept, since a long series of forced decisions would otherwise take quadratic time.
            if grounds.steps.len() > decision.grounds.steps.len() {
                std::mem::swap(&mut grounds.steps, &mut decision.grounds.steps);
            }
            decision.grounds.steps.extend(grounds.steps);
            decision.grounds.has_cases |= grounds.has_cases;
        }
        self.decisions.push(decision);
        let second = self.way_out(self.decisions.len() - 1).second;
        self.decided.entry(second).or_default().push(self.decisions.len() - 1);
        while self.is_placed[second as usize]
            && let Some(Placed { id, replaced, turn }) = self.order.pop()
        {
            (self.is_placed[id as usize], self.latest[self.steps.get(id).key], self.turn) = (false, replaced, turn);
        }
        Ok(())
    }

    fn decision_on(&self, circle: &Circle) -> Decision {
        let (steps, mut ways_out, mut grounds) = (self.steps, Vec::new(), Grounds::default());
        for &(from, to, need) in circle {
            grounds.steps.insert(from);
            grounds.steps.extend(self.source[from as usize].map(|(_, read)| read));
            match need {
                Need::Decided(decision) => _ = grounds.decisions.insert(decision),
                Need::Replaces(write) => {
                    let follows_it = self.source[to as usize].is_some_and(|(source, _)| source == write);
                    if !steps.is_initial(write) && !follows_it && !steps.precedes(write, to) {
                        ways_out.push(WayOut { first: to, second: write, read: from });
                    }
                }
                Need::Process | Need::Source => {}
            }
        }
        // Most systems apply writes in about the order of real time.
        let lead = |way: &WayOut| i64::from(steps.get(way.second).op.ret) - i64::from(steps.get(way.first).op.call);
        ways_out.sort_by_key(lead);
        grounds.has_cases = ways_out.len() > 1;
        Decision { ways_out, grounds }
    }

    /// Returns the decision with this number.
    fn undo_decisions_from(&mut self, number: usize) -> Decision {
        for later in number..self.decisions.len() {
            let second = self.way_out(later).second;
            self.decided.entry(second).or_default().pop();
        }
        self.decisions.drain(number..).next().expect("a circle rests only on decisions that are in force")
    }

    fn reasons(&self, circle: &Circle) -> Vec<String> {
        let steps = self.steps;
        let reason = |&(from, to, need): &(Id, Id, Need)| {
            let why = match need {
                Need::Process => "is the same process's later operation".into(),
                Need::Source if steps.get(to).appends => "was appended to it".into(),
                Need::Source => "saw it".into(),
                Need::Replaces(_) if steps.get(from).appends => "replaced the value that it was appended to".into(),
                Need::Replaces(_) => "replaced the value that it found".into(),
                Need::Decided(decision) => {
                    format!("was still in place after it, for {}", steps.cite(self.way_out(decision).read))
                }
            };
            format!("{} must precede {}, which {why}", steps.describe(from), steps.cite(to))
        };
        circle.iter().take(MOST_OPS).map(reason).collect()
    }

    /// The circle's steps, from the one that ended last, and then the reads that its decisions rest on.
    fn named(&self, circle: &Circle) -> Vec<Id> {
        let mut named: Vec<Id> = circle.iter().map(|&(from, ..)| from).collect();
        named.sort_by_key(|&id| std::cmp::Reverse((self.steps.get(id).finds.is_some(), self.steps.get(id).op.ret)));
        let read = |&(_, _, need): &(Id, Id, Need)| match need {
            Need::Decided(decision) => Some(self.way_out(decision).read),
            _ => None,
        };
        named.extend(circle.iter().filter_map(read));
        named
    }
}

/// Goes straight from each step to the last of its process in the circle.
fn shortened(steps: &Steps, mut circle: Circle) -> Circle {
    let entry = circle.iter().rposition(|&(.., need)| need != Need::Process).map_or(0, |place| place + 1);
    circle.rotate_left(entry);
    let last: HashMap<usize, usize> =
        (0..circle.len()).map(|place| (steps.get(circle[place].0).process, place)).collect();
    let (mut short, mut place) = (Circle::new(), 0);
    while let Some(&(from, to, need)) = circle.get(place) {
        let later = last[&steps.get(from).process];
        let skips = later > place && steps.precedes(from, circle[later].0);
        let (to, need) = if skips { (circle[later].0, Need::Process) } else { (to, need) };
        place = if skips { later } else { place + 1 };
        match short.last_mut() {
            Some((_, end, Need::Process)) if need == Need::Process => *end = to,
            _ => short.push((from, to, need)),
        }
    }
    short
}

fn refutation(
    execution: &Execution,
    circle: &Circle,
    reasons: &[String],
    named: Vec<Id>,
    grounds: Grounds,
) -> Violation {
    let opening = match grounds.has_cases {
        false => "No order of these operations keeps each process's own",
        true => "Every order of the writes leads to a circle. In the last that was tried",
    };
    let rest = if circle.len() > reasons.len() { "; and so on, round to the first" } else { "" };
    let explanation = format!("{opening}: {}{rest}.", reasons.join("; "));
    let relation = |from: Id, to: Id, need| match need {
        Need::Process => Relation::Process,
        Need::Source if !execution.steps.get(to).appends => Relation::Wr,
        Need::Replaces(_) if !execution.steps.get(from).appends => Relation::Rw,
        _ => Relation::Ww,
    };
    let mut violation = Violation::new(execution, "sequential-cycle", explanation, named);
    violation.cycle = circle.iter().map(|&(from, to, need)| (from, to, relation(from, to, need))).collect();
    violation.grounds.extend(execution.with_support(grounds.steps));
    violation
}
