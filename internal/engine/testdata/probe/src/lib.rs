//! Counts the calls of each key in state, and then does what the member `do` says.

use std::hint::black_box;

use pluglane::{Error, Message, Result, Verdict};

pluglane::export!(handle);

fn handle(message: &Message) -> Result {
    let count = message.add("state.count", 1)?;
    message.set_int("json.count", count);
    match message.text_or("body.do", "")? {
        "retry" if message.int("attempt")? <= message.int_or("body.times", i64::MAX)? => {
            Err(Error::retry("not yet"))
        }
        "reject" => Err(Error::reject("told to")),
        "drop" => Ok(Verdict::Drop),
        "emit" => {
            message.emit();
            Ok(Verdict::Pass)
        }
        "trap" => {
            message.emit();
            panic!("told to trap")
        }
        "spin" => loop {
            black_box(count);
        },
        _ => Ok(Verdict::Pass),
    }
}
