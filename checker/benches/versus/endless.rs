//! Writes valid histories of unique values, of any length, without holding them.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::io::{self, Write};

#[derive(Clone, Copy)]
pub struct Endless {
    pub ops: u64,
    /// Those in use at a time.
    pub keys: usize,
    pub clients: usize,
    pub info: f64,
    /// A key is then replaced by a new one.
    pub writes_per_key: u64,
    pub is_edn: bool,
}

#[derive(Clone, Copy)]
enum Action {
    Read(Option<u64>),
    Write(u64),
    Cas(Option<u64>, u64),
}

struct Op {
    slot: usize,
    key: u64,
    action: Action,
    /// `None` until it has had its chance to take effect.
    end: Option<&'static str>,
}

#[derive(Clone)]
struct Slot {
    key: u64,
    value: Option<u64>,
    writes: u64,
    open: usize,
}

struct Writer<W> {
    out: W,
    is_edn: bool,
    events: u64,
}

impl Endless {
    /// At each tick a random client invokes, takes effect or completes.
    pub fn write(self, out: impl Write, seed: u64) -> io::Result<()> {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let mut writer = Writer { out: io::BufWriter::with_capacity(1 << 16, out), is_edn: self.is_edn, events: 0 };
        let mut slots: Vec<Slot> =
            (0..self.keys as u64).map(|key| Slot { key, value: None, writes: 0, open: 0 }).collect();
        let mut clients: Vec<Option<Op>> = (0..self.clients).map(|_| None).collect();
        let mut begun = 0;
        while writer.events < 2 * self.ops {
            let process = rng.random_range(0..self.clients);
            match &mut clients[process] {
                None if begun == self.ops => {}
                idle @ None => {
                    *idle = self.begin(&mut slots, begun, rng);
                    begun += u64::from(idle.is_some());
                    idle.iter().try_for_each(|op| writer.event(process, "invoke", op))?;
                }
                Some(op @ Op { end: None, .. }) => self.take_effect(op, &mut slots[op.slot], rng),
                Some(op @ Op { end: Some(_), .. }) => {
                    writer.event(process, op.end.unwrap_or_default(), op)?;
                    clients[process] = None;
                }
            }
        }
        writer.out.flush()
    }

    /// `None` while a key waits for its last operations, to be retired.
    fn begin(&self, slots: &mut [Slot], unique: u64, rng: &mut SmallRng) -> Option<Op> {
        let place = rng.random_range(0..slots.len());
        let slot = &mut slots[place];
        if slot.writes == self.writes_per_key {
            (slot.open == 0).then_some(())?;
            *slot = Slot { key: slot.key + self.keys as u64, value: None, writes: 0, open: 0 };
        }
        let action =
            [Action::Read(None), Action::Write(unique), Action::Cas(slot.value, unique)][rng.random_range(0..3)];
        slot.writes += u64::from(!matches!(action, Action::Read(_)));
        slot.open += 1;
        Some(Op { slot: place, key: slot.key, action, end: None })
    }

    fn take_effect(&self, op: &mut Op, slot: &mut Slot, rng: &mut SmallRng) {
        slot.open -= 1;
        let is_unknown = rng.random_bool(self.info);
        op.end = Some(if is_unknown { "info" } else { "ok" });
        match op.action {
            _ if is_unknown && rng.random_bool(0.5) => {}
            Action::Read(_) => op.action = Action::Read(slot.value),
            Action::Cas(old, _) if old != slot.value => op.end = Some(if is_unknown { "info" } else { "fail" }),
            Action::Write(new) | Action::Cas(_, new) => slot.value = Some(new),
        }
    }
}

impl<W: Write> Writer<W> {
    fn event(&mut self, process: usize, kind: &str, Op { key, action, .. }: &Op) -> io::Result<()> {
        let index = self.events;
        let time = index * 100;
        self.events += 1;
        let f = match action {
            Action::Read(_) => "read",
            Action::Write(_) => "write",
            Action::Cas(..) => "cas",
        };
        if self.is_edn {
            write!(
                self.out,
                "{{:index {index}, :time {time}, :process {process}, :type :{kind}, :f :{f}, :key {key}, :value "
            )
        } else {
            write!(
                self.out,
                r#"{{"index":{index},"time":{time},"process":{process},"type":"{kind}","f":"{f}","key":{key},"value":"#
            )
        }?;
        match *action {
            Action::Read(value) => self.value(value.filter(|_| kind == "ok"))?,
            Action::Write(new) => self.value(Some(new))?,
            Action::Cas(old, new) => {
                self.out.write_all(b"[")?;
                self.value(old)?;
                write!(self.out, "{}{new}]", if self.is_edn { ' ' } else { ',' })?;
            }
        }
        self.out.write_all(b"}\n")
    }

    fn value(&mut self, value: Option<u64>) -> io::Result<()> {
        match value {
            Some(number) => write!(self.out, "{number}"),
            None => self.out.write_all(if self.is_edn { b"nil" } else { b"null" }),
        }
    }
}
