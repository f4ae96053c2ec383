// SPDX-License-Identifier: GPL-2.0

//! An error that remembers its step and its cause, so that a failed probe can explain itself.

use crate::hw::command::{Opcode, Status};
use core::ops::RangeInclusive;
use kernel::{alloc::AllocError, fmt, prelude::*, str::CString};

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

enum Cause {
    Unspecified,
    Refused(Opcode, Status),
    Unanswered(Opcode, &'static str),
    Explained(CString),
}

pub(crate) struct Failure {
    error: Error,
    step: Option<&'static str>,
    cause: Cause,
}

impl Failure {
    fn new(error: Error, cause: Cause) -> Self {
        Self {
            error,
            step: None,
            cause,
        }
    }

    pub(super) fn refused(opcode: Opcode, status: Status) -> Self {
        Self::new(status.error(), Cause::Refused(opcode, status))
    }

    pub(super) fn unanswered(opcode: Opcode, error: Error, why: &'static str) -> Self {
        Self::new(error, Cause::Unanswered(opcode, why))
    }

    pub(super) fn explained(error: Error, text: fmt::Arguments<'_>) -> Self {
        let cause = CString::try_from_fmt(text).map_or(Cause::Unspecified, Cause::Explained);
        Self::new(error, cause)
    }

    pub(crate) fn error(&self) -> Error {
        self.error
    }
}

/// A [`Failure`] with an error code and a formatted explanation.
macro_rules! failure {
    ($error:expr, $($text:tt)*) => {
        $crate::device::failure::Failure::explained($error, ::kernel::prelude::fmt!($($text)*))
    };
}

pub(super) use failure;

/// Refuses a value from firmware that no card can mean.
pub(super) fn plausible(what: &str, value: impl Into<u64>, range: RangeInclusive<u64>) -> Outcome {
    let value = value.into();
    if range.contains(&value) {
        return Ok(());
    }
    let (low, high) = range.into_inner();
    Err(failure!(
        EPROTO,
        "firmware reports {value} as {what}, which must be {low}-{high}"
    ))
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(step) = self.step {
            write!(f, "{step}: ")?;
        }
        match &self.cause {
            Cause::Unspecified => write!(f, "{:?}", self.error),
            Cause::Refused(opcode, status) => {
                f.write_fmt(fmt!("{} failed with {}", opcode.name(), status))
            }
            Cause::Unanswered(opcode, why) => write!(f, "{}: {why}", opcode.name()),
            Cause::Explained(text) => f.write_fmt(fmt!("{}", &**text)),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error, Cause::Unspecified)
    }
}

impl From<AllocError> for Failure {
    fn from(_: AllocError) -> Self {
        ENOMEM.into()
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// Names the step that a result belongs to. The innermost name stays.
pub(crate) trait Step<T> {
    fn step(self, name: &'static str) -> Outcome<T>;
}

impl<T, E: Into<Failure>> Step<T> for Result<T, E> {
    fn step(self, name: &'static str) -> Outcome<T> {
        self.map_err(|error| {
            let mut failure = error.into();
            failure.step.get_or_insert(name);
            failure
        })
    }
}
