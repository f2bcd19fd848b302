//! Write Pluglane plugs in Rust.
//!
//! ```ignore
//! use pluglane::{Message, Result, Verdict};
//!
//! pluglane::export!(handle);
//!
//! fn handle(message: &Message) -> Result {
//!     let total = message.add("state.total", message.int("body.amount")?)?;
//!     message.set_int("json.total", total);
//!     Ok(Verdict::Pass)
//! }
//! ```
//!
//! A selector names a part of the message or of its key's state: `body`, `body.a.b` (a JSON member as
//! text), `json.a.b` (as raw JSON), `header.NAME`, `message_id`, `state.NAME`, `config.NAME`, `key`.

mod abi;
mod error;
mod fetch;
mod message;
mod number;
mod scratch;
mod timer;

pub use error::{Error, Result};
pub use fetch::{Request, Response};
pub use message::{Level, Message};

use std::cell::RefCell;

/// What becomes of a message that did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Send the message on.
    Pass = 0,
    /// End it here. Emitted messages still go on, and changes to state are kept.
    Drop = 1,
}

/// Exports a `fn(&Message) -> Result` under its own name. The host calls `handle` unless the module's
/// `export` setting names another.
#[macro_export]
macro_rules! export {
    ($handler:ident) => {
        const _: () = {
            #[unsafe(export_name = stringify!($handler))]
            extern "C" fn __entry() -> i32 {
                $crate::run($handler)
            }
        };
    };
}

thread_local! {
    static MESSAGE: RefCell<Option<Message>> = const { RefCell::new(None) };
}

#[doc(hidden)]
#[inline]
pub fn run(handler: impl FnOnce(&Message) -> Result) -> i32 {
    MESSAGE.with_borrow_mut(|slot| {
        let message = slot.get_or_insert_with(start);
        message.scratch.reset();
        match handler(message) {
            Ok(verdict) => verdict as i32,
            Err(error) => error.report(),
        }
    })
}

#[cold]
fn start() -> Message {
    // The trap follows by itself: this target cannot unwind.
    std::panic::set_hook(Box::new(|panic| {
        abi::write("error", panic.to_string().as_bytes());
    }));
    Message {
        scratch: scratch::Scratch::new(),
    }
}
