use std::fmt;

use crate::{Verdict, abi};

/// What a handler returns.
pub type Result<T = Verdict> = std::result::Result<T, Error>;

/// Why a message failed. All that the attempt did is undone.
///
/// `?` turns any other error into a rejection, as bad input would only fail again.
#[derive(Debug)]
pub struct Error {
    retry: bool,
    reason: String,
}

impl Error {
    /// Fails the message at once.
    #[cold]
    pub fn reject(reason: impl fmt::Display) -> Self {
        Self {
            retry: false,
            reason: reason.to_string(),
        }
    }

    /// Has the message tried again later, if attempts remain.
    #[cold]
    pub fn retry(reason: impl fmt::Display) -> Self {
        Self {
            retry: true,
            ..Self::reject(reason)
        }
    }

    #[cold]
    pub(crate) fn about(selector: &str, fault: &str) -> Self {
        Self::reject(format_args!("{selector} {fault}"))
    }

    #[cold]
    pub(crate) fn report(self) -> i32 {
        abi::write("error", self.reason.as_bytes());
        if self.retry { 2 } else { 3 }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.reason)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::reject(error)
    }
}
