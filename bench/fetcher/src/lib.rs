//! The benchmark's plug that calls out: it adds to each message what a service says of its key.

use pluglane::{Error, Message, Request, Result, Verdict};

pluglane::export!(handle);

fn handle(message: &Message) -> Result {
    let response = message.fetch(Request {
        url: message.join(&[message.text("config.url")?, message.text("key")?]),
        ..Request::default()
    })?;
    if response.status != 200 {
        return Err(Error::reject(response.status));
    }
    message.set("json.record", response.body);
    Ok(Verdict::Pass)
}
