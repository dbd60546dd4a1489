//! The words and numbers of a plain event, read eight bytes at a time. A loop over single bytes would
//! end at a place that the processor cannot predict.

const EACH_BYTE: u64 = u64::from_le_bytes([1; 8]);

#[derive(Clone, Copy)]
pub(super) struct Scanner<'a, const EDN: bool> {
    text: &'a str,
    pub at: usize,
}

/// The bytes before the first that is not zero.
fn leading_zero_bytes(bytes: u64) -> usize {
    bytes.trailing_zeros() as usize / 8
}

/// The number that eight digits spell, given the value of each, with the first in the lowest byte.
fn number(digits: u64) -> u64 {
    let twos = (digits.wrapping_mul(10) + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos.wrapping_mul(100) + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff
}

impl<'a, const EDN: bool> Scanner<'a, EDN> {
    pub fn new(text: &'a str) -> Self {
        Scanner { text, at: 0 }
    }

    #[inline(always)]
    fn ahead<const N: usize>(&self) -> Option<[u8; N]> {
        self.text.as_bytes().get(self.at..)?.first_chunk().copied()
    }

    #[inline(always)]
    pub fn next_sixteen(&self) -> Option<u128> {
        self.ahead().map(u128::from_le_bytes)
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    #[inline(always)]
    pub fn take(&mut self, byte: u8) -> bool {
        self.take_all(&[byte])
    }

    #[inline(always)]
    pub fn take_all<const N: usize>(&mut self, bytes: &[u8; N]) -> bool {
        let is_there = self.ahead() == Some(*bytes);
        if is_there {
            self.at += N;
        }
        is_there
    }

    #[inline(always)]
    pub fn take_nil(&mut self) -> bool {
        if EDN { self.take_all(b"nil") } else { self.take_all(b"null") }
    }

    #[inline(always)]
    pub fn skip_spaces(&mut self) {
        while self.take(b' ') {}
    }

    /// Takes what stands between two items, and returns whether it was there.
    #[inline(always)]
    pub fn take_separator(&mut self) -> bool {
        let is_there = self.take(b',') || (EDN && self.take(b' '));
        self.skip_spaces();
        is_there
    }

    /// An integer with no sign and no leading zero.
    #[inline(always)]
    pub fn natural(&mut self) -> Option<i64> {
        let bytes = u64::from_le_bytes(self.ahead()?);
        let digits = bytes ^ (EACH_BYTE * u64::from(b'0'));
        // A byte above 9 has a high half, or gets one when 6 is added.
        let length = leading_zero_bytes((digits | digits.wrapping_add(EACH_BYTE * 6)) & (EACH_BYTE * 0xf0));
        if length == 0 || (digits as u8 == 0 && length > 1) {
            return None;
        }
        self.at += length;
        let start = number(digits << (64 - 8 * length)) as i64;
        if length == 8 { self.more_digits(start) } else { Some(start) }
    }

    /// An integer of up to six digits with one separator, if a digit follows that. In a long list their lengths seldom
    /// change, so branches on single bytes are predicted and are the quickest.
    #[inline(always)]
    pub fn natural_in_list(&mut self) -> Option<u32> {
        let mut bytes = u64::from_le_bytes(self.ahead()?);
        let (mut number, mut length) = (0, 0);
        (bytes as u8 != b'0').then_some(())?;
        while let digit @ 0..10 = (bytes as u8).wrapping_sub(b'0') {
            (number, length, bytes) = (10 * number + u32::from(digit), length + 1, bytes >> 8);
        }
        let goes_on = bytes as u8 == if EDN { b' ' } else { b',' } && ((bytes >> 8) as u8).is_ascii_digit();
        (goes_on && length > 0).then(|| self.at += length + 1)?;
        Some(number)
    }

    pub fn negative(&mut self) -> Option<i64> {
        self.take(b'-').then_some(())?;
        self.natural().filter(|&number| number > 0).map(|number| -number)
    }

    /// The text of an integer with no sign and no leading zero.
    pub fn digits(&mut self) -> Option<&'a str> {
        let start = self.at;
        self.natural().map(|_| &self.text[start..self.at])
    }

    #[inline(always)]
    fn more_digits(&mut self, mut number: i64) -> Option<i64> {
        while let Some(digit) = self.peek().filter(u8::is_ascii_digit) {
            number = number.checked_mul(10)?.checked_add((digit - b'0').into())?;
            self.at += 1;
        }
        Some(number)
    }

    /// A string or keyword of under eight small letters, as a number. Any other gives one that no such word has.
    #[inline(always)]
    pub fn short_word(&mut self) -> Option<u64> {
        self.take(if EDN { b':' } else { b'"' }).then_some(())?;
        let bytes = u64::from_le_bytes(self.ahead()?);
        // Small letters are 0x61 to 0x7a, so adding 5 leaves them, and no bracket, below 0x80 and above 0x5f.
        let length = leading_zero_bytes((bytes.wrapping_add(EACH_BYTE * 5) & (EACH_BYTE * 0xe0)) ^ (EACH_BYTE * 0x60));
        self.at += length;
        (length < 8 && (EDN || self.take(b'"'))).then(|| bytes & ((1 << (8 * length)) - 1))
    }

    /// A field's name, a tag or a keyword, without its mark.
    pub fn word(&mut self) -> Option<&'a str> {
        let rest = self.text.get(self.at..)?;
        let length = rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_./?".contains(byte)).count();
        self.at += length;
        (length > 0).then(|| &rest[..length])
    }

    /// A string with no escape, or a keyword.
    #[inline(always)]
    pub fn name(&mut self) -> Option<&'a str> {
        if EDN && self.take(b':') {
            return self.word();
        }
        self.take(b'"').then_some(())?;
        let rest = self.text.get(self.at..)?;
        // Most are a step's function, which is over before a search for its end would have got going.
        let letters = rest.bytes().take(8).take_while(u8::is_ascii_alphanumeric).count();
        if rest.as_bytes().get(letters) == Some(&b'"') {
            self.at += letters + 1;
            return rest.get(..letters);
        }
        let contents = &rest[..memchr::memchr2(b'"', b'\\', rest.as_bytes())?];
        self.at += contents.len();
        let has_control = contents.bytes().fold(false, |has_control, byte| has_control | (byte < b' '));
        (!has_control && self.take(b'"')).then_some(contents)
    }
}
