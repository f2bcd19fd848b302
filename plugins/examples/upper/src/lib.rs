//! Upper-cases the ASCII letters of the body. The compiler turns the loop into SIMD.

use pluglane::{Message, Result, Verdict};

pluglane::export!(handle);

fn handle(message: &Message) -> Result {
    let body = message.get("body").unwrap_or_default();
    body.make_ascii_uppercase();
    message.set("body", body);
    Ok(Verdict::Pass)
}
