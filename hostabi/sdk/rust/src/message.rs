use crate::scratch::Scratch;
use crate::{Error, Result, abi};

/// The message being handled, with its key's state. What is read from it is a copy, which later changes
/// leave as it is. A selector that the host does not know fails the message.
pub struct Message {
    pub(crate) scratch: Scratch,
}

/// How much a line of the log matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

impl Message {
    /// Returns a value, or `None` if it is absent. Changing the copy changes nothing until it is set.
    #[inline]
    #[allow(clippy::mut_from_ref)]
    pub fn get(&self, selector: &str) -> Option<&mut [u8]> {
        self.scratch.read(selector)
    }

    /// Returns a value that must be there and be UTF-8.
    pub fn text(&self, selector: &str) -> Result<&str> {
        as_text(selector, self.required(selector)?)
    }

    /// Like [`text`](Self::text), with a value for when it is absent.
    pub fn text_or<'a>(&'a self, selector: &str, absent: &'a str) -> Result<&'a str> {
        self.get(selector)
            .map_or(Ok(absent), |value| as_text(selector, value))
    }

    /// Reports whether a value is there and is `true`.
    pub fn is_true(&self, selector: &str) -> bool {
        self.get(selector).is_some_and(|value| value == b"true")
    }

    /// Sets bytes or text. `body.NAME` writes a JSON string, and `json.NAME` takes raw JSON.
    #[inline]
    pub fn set(&self, selector: &str, value: impl AsRef<[u8]>) {
        abi::write(selector, value.as_ref());
    }

    /// Sets `true` or `false`.
    pub fn set_bool(&self, selector: &str, value: bool) {
        self.set(selector, if value { "true" } else { "false" });
    }

    /// Removes a value, if it is there.
    pub fn delete(&self, selector: &str) {
        // SAFETY: the host only reads the selector.
        unsafe { abi::del(selector.as_ptr(), selector.len()) }
    }

    /// Sends on a copy of the message as it stands now.
    pub fn emit(&self) {
        abi::emit();
    }

    /// Writes a line to the host's log.
    pub fn log(&self, level: Level, text: &str) {
        // SAFETY: the host only reads the text.
        unsafe { abi::log(level as i32, text.as_ptr(), text.len()) }
    }

    /// Joins pieces of a selector or a value without allocating.
    pub fn join(&self, parts: &[&str]) -> &str {
        self.scratch.join(parts)
    }

    #[inline]
    pub(crate) fn required(&self, selector: &str) -> Result<&[u8]> {
        match self.get(selector) {
            Some(value) => Ok(value),
            None => Err(Error::about(selector, "is missing")),
        }
    }
}

fn as_text<'a>(selector: &str, value: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(value).map_err(|_| Error::about(selector, "is not UTF-8 text"))
}
