// SPDX-License-Identifier: MIT OR Apache-2.0

//! The words of a request. Take its options first; what remains is positional.

use crate::bytes::parse_number;
use std::collections::VecDeque;
use std::ops::RangeInclusive;

pub struct Arguments<'a>(VecDeque<&'a str>);

impl<'a> Arguments<'a> {
    pub fn new(request: &'a str) -> Self {
        Self(request.split_whitespace().collect())
    }

    fn take_name(&mut self, name: &str) -> Option<usize> {
        let position = self.0.iter().position(|word| *word == name)?;
        self.0.remove(position).map(|_| position)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.take_name(name).is_some()
    }

    pub fn text_option(&mut self, name: &str) -> Result<Option<&'a str>, String> {
        let position = self.take_name(name);
        position
            .map(|position| {
                self.0
                    .remove(position)
                    .ok_or_else(|| format!("{name} needs a value"))
            })
            .transpose()
    }

    pub fn option<T: TryFrom<u64>>(
        &mut self,
        name: &str,
        range: RangeInclusive<u64>,
    ) -> Result<Option<T>, String> {
        self.text_option(name)?
            .map(|text| parse_number(name, text, range))
            .transpose()
    }

    pub fn optional_word(&mut self) -> Option<&'a str> {
        self.0.pop_front()
    }

    pub fn word(&mut self, what: &str) -> Result<&'a str, String> {
        self.optional_word()
            .ok_or_else(|| format!("expected {what}; try --help"))
    }

    pub fn number<T: TryFrom<u64>>(
        &mut self,
        what: &str,
        range: RangeInclusive<u64>,
    ) -> Result<T, String> {
        parse_number(what, self.word(what)?, range)
    }

    pub fn finish(self) -> Result<(), String> {
        self.0
            .front()
            .map_or(Ok(()), |word| Err(format!("unexpected argument `{word}`")))
    }
}
