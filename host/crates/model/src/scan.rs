//! Taking JSON text apart into the text of its values, in one pass and with no limit of depth.
//!
//! serde_json reads each value. Its own `RawValue` would read it twice.

use serde::Deserialize;
use serde::de::IgnoredAny;

pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

/// Says where the text stops being what was expected, and quotes none of it.
#[derive(Debug, PartialEq)]
pub struct Malformed {
    pub offset: usize,
}

impl From<std::str::Utf8Error> for Malformed {
    fn from(error: std::str::Utf8Error) -> Self {
        Self { offset: error.valid_up_to() }
    }
}

impl From<serde_json::Error> for Malformed {
    fn from(error: serde_json::Error) -> Self {
        Self { offset: error.column() }
    }
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// The bytes that have been read.
    pub fn offset(&self) -> usize {
        self.at
    }

    pub fn malformed(&self) -> Malformed {
        Malformed { offset: self.at }
    }

    /// The next byte that is not white space.
    pub fn peek(&mut self) -> Option<u8> {
        let is_space = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'\r' | b'\n');
        self.at += self.text.as_bytes()[self.at..].iter().take_while(is_space).count();
        self.text.as_bytes().get(self.at).copied()
    }

    /// Passes over a punctuation mark, if that is next.
    pub fn takes(&mut self, mark: u8) -> bool {
        let is_next = self.peek() == Some(mark);
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, mark: u8) -> Result<(), Malformed> {
        if self.takes(mark) { Ok(()) } else { Err(self.malformed()) }
    }

    pub fn decode<T: Deserialize<'a>>(&mut self) -> Result<T, Malformed> {
        let mut values = serde_json::Deserializer::from_str(&self.text[self.at..]).into_iter();
        let value = values.next().and_then(Result::ok).ok_or(self.malformed())?;
        self.at += values.byte_offset();
        Ok(value)
    }

    /// The text of the next value.
    pub fn value(&mut self) -> Result<&'a str, Malformed> {
        self.peek();
        let start = self.at;
        self.decode::<IgnoredAny>().map(|_| &self.text[start..self.at])
    }

    /// Reads an object. `each` gets a name, with its quotes and escapes, and must read its value.
    pub fn fields(
        &mut self,
        mut each: impl FnMut(&'a str, &mut Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        self.sequence(*b"{}", |this| {
            let name =
                if this.peek() == Some(b'"') { this.value()? } else { Err(this.malformed())? };
            this.expect(b':')?;
            each(name, this)
        })
    }

    /// Reads an array. `each` must read one item.
    pub fn items(
        &mut self,
        each: impl FnMut(&mut Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        self.sequence(*b"[]", each)
    }

    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        mut each: impl FnMut(&mut Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        self.expect(open)?;
        if self.takes(close) {
            return Ok(());
        }
        loop {
            each(self)?;
            if !self.takes(b',') {
                return self.expect(close);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it is JSON, with every object and array taken apart.
    fn is_json(text: &str) -> bool {
        fn read(json: &mut Scanner<'_>) -> Result<(), Malformed> {
            match json.peek() {
                Some(b'{') => json.fields(|_, json| read(json)),
                Some(b'[') => json.items(read),
                _ => json.value().map(drop),
            }
        }
        let mut json = Scanner::new(text);
        read(&mut json).is_ok() && json.peek().is_none()
    }

    #[test]
    fn values_come_as_they_were_written() {
        let (mut json, mut found) =
            (Scanner::new(r#" { "a\"" : [1, {}] ,"é":1e999} 7"#), Vec::new());
        json.fields(|name, json| json.value().map(|value| found.push([name, value]))).unwrap();
        assert_eq!(found, [[r#""a\"""#, "[1, {}]"], ["\"é\"", "1e999"]]);
        assert_eq!(json.decode(), Ok(7));
    }

    #[test]
    fn it_takes_what_the_library_takes() {
        let parts = ["{", "}", "[", "]", ",", ":", " ", "\"é\"", "\"a\":", "1", "null", "\"", "\\"];
        let (mut random, mut valid) = (fastrand::Rng::with_seed(4), 0);
        for _ in 0..200_000 {
            let text = String::from_iter((0..random.u8(..7)).filter_map(|_| random.choice(parts)));
            assert_eq!(is_json(&text), serde_json::from_str::<IgnoredAny>(&text).is_ok(), "{text}");
            valid += usize::from(is_json(&text));
        }
        assert!(valid > 1000);
    }
}
