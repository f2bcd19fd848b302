//! Counts each repository's webhooks, in all and by kind of event, and replaces the payload with the counts.

use pluglane::{Message, Result, Verdict};

pluglane::export!(handle);

fn handle(message: &Message) -> Result {
    let event = message.text("header.X-GitHub-Event")?;
    let count = message.add(message.join(&["state.event:", event]), 1)?;
    let total = message.add("state.total", 1)?;

    message.delete("body");
    message.set("body.repository", message.text("key")?);
    message.set("body.event", event);
    message.set_int("json.count", count);
    message.set_int("json.total", total);
    Ok(Verdict::Pass)
}
