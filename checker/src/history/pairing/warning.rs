//! One warning for something odd that may stand on many lines.

#[derive(Clone, Default)]
pub(crate) struct RepeatedWarning {
    first: Option<String>,
    more: usize,
}

impl RepeatedWarning {
    pub fn add(&mut self, line: usize, what: impl FnOnce() -> String) {
        match self.first {
            None => self.first = Some(format!("line {line}: {}", what())),
            Some(_) => self.more += 1,
        }
    }

    pub fn into_warning(self) -> Option<String> {
        let first = self.first?;
        Some(if self.more == 0 { first } else { format!("{first} (and {} more like it)", self.more) })
    }
}
