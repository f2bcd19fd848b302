//! Masks the e-mail address in a JSON member: `alice@example.com` becomes `a***@example.com`.

use std::sync::OnceLock;

use pluglane::{Message, Result, Verdict};

pluglane::export!(handle);

fn handle(message: &Message) -> Result {
    // Config does not change while an instance lives, so it is read once.
    static MEMBER: OnceLock<String> = OnceLock::new();
    let member = MEMBER.get_or_init(|| {
        let name = message.text("config.member").unwrap_or("email");
        format!("body.{name}")
    });

    match message.text_or(member, "")? {
        "" | "null" => {}
        value => message.set(member, mask(message, value)),
    }
    Ok(Verdict::Pass)
}

/// Hides all of a value that is not one plain address, as it may hold several.
fn mask<'a>(message: &'a Message, value: &str) -> &'a str {
    let in_domain = |c: char| c.is_alphanumeric() || c == '.' || c == '-';
    match value.split_once('@') {
        Some((name, domain)) if domain.chars().all(in_domain) => {
            // A name of one letter keeps none.
            let initial = name.char_indices().nth(1).map_or(0, |(at, _)| at);
            message.join(&[&name[..initial], "***@", domain])
        }
        _ => "***",
    }
}
