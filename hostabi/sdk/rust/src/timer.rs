use std::time::Duration;

use crate::Message;

impl Message {
    /// Returns Unix time in milliseconds. Under `host test` the clock is virtual.
    pub fn now(&self) -> i64 {
        self.int("now").unwrap_or_default()
    }

    /// Has the handler called for this key after `delay`, with an empty message. It replaces a timer of
    /// the same name.
    pub fn set_timer(&self, name: &str, delay: Duration) {
        let milliseconds = delay.as_millis().try_into().unwrap_or(i64::MAX);
        self.set_int(self.join(&["timer.", name]), milliseconds);
    }

    /// Cancels a timer, if it is set.
    pub fn cancel_timer(&self, name: &str) {
        self.delete(self.join(&["timer.", name]));
    }

    /// Returns when a timer is due, in Unix milliseconds.
    pub fn timer_due(&self, name: &str) -> Option<i64> {
        let due = self.int_or(self.join(&["timer.", name]), -1).ok()?;
        (due >= 0).then_some(due)
    }

    /// Names the timer that this call is for. It is `None` for an ordinary message.
    pub fn fired_timer(&self) -> Option<&str> {
        str::from_utf8(self.get("timer")?).ok()
    }
}
