//! Keeps a running sum of `amount` for each key, and writes it to the member `balance`, or to the one
//! that config `member` names.

use std::sync::OnceLock;

use pluglane::{Message, Result, Verdict};

pluglane::export!(handle);

fn handle(message: &Message) -> Result {
    // Config does not change while an instance lives, so it is read once.
    static MEMBER: OnceLock<String> = OnceLock::new();
    let member = MEMBER.get_or_init(|| {
        let name = message.text("config.member").unwrap_or("balance");
        format!("json.{name}")
    });

    let balance = message.add("state.balance", message.int("body.amount")?)?;
    message.set_int(member, balance);
    Ok(Verdict::Pass)
}
