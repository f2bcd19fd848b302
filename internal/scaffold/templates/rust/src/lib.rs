//! This plug keeps a running total for each key.

use pluglane::{Message, Result, Verdict};

pluglane::export!(handle);

fn handle(message: &Message) -> Result {
    let amount = message.int("body.amount")?;
    if amount == 0 {
        return Ok(Verdict::Drop);
    }
    let total = message.add("state.total", amount)?;
    message.set_int("json.total", total);
    Ok(Verdict::Pass)
}
