// Lets each key send `burst` messages at once and then one every `interval_ms`, and drops the rest.
//
// This is a token bucket kept as one number: the time at which the key's bucket will be full again.

#include "pluglane.h"

PL_HANDLER(handle) {
  int64_t now = pl_now(), burst, interval, full_at;
  if (!pl_int("config.burst", &burst) || !pl_int("config.interval_ms", &interval) ||
      !pl_int_or("state.full_at", now, &full_at)) {
    return PL_REJECT;
  }
  if (burst < 1 || burst > INT32_MAX || interval < 1 || interval > INT32_MAX) {
    return pl_reject("config.burst and config.interval_ms must be from 1 to 2147483647");
  }

  full_at = (full_at > now ? full_at : now) + interval;
  int64_t credit = burst * interval - (full_at - now);
  if (credit < 0) return PL_DROP;

  pl_set_int("state.full_at", full_at);
  pl_set_int("header.x-ratelimit-remaining", credit / interval);
  return PL_PASS;
}
