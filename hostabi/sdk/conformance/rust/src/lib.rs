//! The conformance plug for Rust. The suite in hostabi/sdk says what each operation must do.

use std::time::Duration;

use pluglane::{Error, Level, Message, Request, Result, Verdict};

pluglane::export!(handle);
pluglane::export!(other);

fn other(_: &Message) -> Result {
    Ok(Verdict::Drop)
}

fn handle(message: &Message) -> Result {
    let from = message.text_or("header.from", "body")?;
    let to = message.text_or("header.to", "header.result")?;
    match message.text_or("header.op", "")? {
        "copy" => match message.get(from) {
            Some(value) => message.set(to, value),
            None => return Ok(Verdict::Drop),
        },
        "text" => message.set(to, message.text(from)?),
        "text_or" => message.set(to, message.text_or(from, "absent")?),
        "int" => message.set_int(to, message.int(from)?),
        "int_or" => message.set_int(to, message.int_or(from, -7)?),
        "float" => message.set_float(to, message.float(from)?),
        "float_or" => message.set_float(to, message.float_or(from, 0.5)?),
        "bool" => message.set_bool(to, message.is_true(from)),
        "add" => message.set_int(to, message.add("state.sum", message.int(from)?)?),
        "delete" => message.delete(from),
        "swap" => {
            let (first, second) = (message.get(from), message.get(to));
            message.set(from, second.unwrap_or_default());
            message.set(to, first.unwrap_or_default());
        }
        "emit" => {
            message.emit();
            message.set("body", "second");
            message.emit();
            return Ok(Verdict::Drop);
        }
        "log" => {
            for level in [Level::Debug, Level::Info, Level::Warn, Level::Error] {
                message.log(level, message.text(from)?);
            }
        }
        "retry" => return Err(Error::retry(message.text(from)?)),
        "reject" => return Err(Error::reject(message.text(from)?)),
        "panic" => panic!("{}", message.text(from)?),
        "fault" => message.set(to, [""][from.len()]),
        "now" => message.set_int(to, message.now()),
        "set_timer" => message.set_timer(from, Duration::from_millis(1500)),
        "cancel_timer" => message.cancel_timer(from),
        "timer_due" => match message.timer_due(from) {
            Some(due) => message.set_int(to, due),
            None => return Ok(Verdict::Drop),
        },
        "get" => fetch(
            message,
            Request {
                url: from,
                ..Request::default()
            },
            to,
        )?,
        "post" => {
            let request = Request {
                url: from,
                method: "POST",
                headers: &[("X-One", "1"), ("X-Two", "2")],
                body: message.get("body").unwrap_or_default(),
            };
            fetch(message, request, to)?;
        }
        _ => match message.fired_timer() {
            Some(timer) => message.set(to, timer),
            None => return Ok(Verdict::Drop),
        },
    }
    Ok(Verdict::Pass)
}

fn fetch(message: &Message, request: Request, to: &str) -> Result<()> {
    let response = message.fetch(request)?;
    message.set_int(to, response.status.into());
    message.set("body", response.body);
    message.set("header.answer", message.text("response.header.x-answer")?);
    Ok(())
}
