// Adds the customer's record, from an HTTP service, to each order. A record is kept in the customer's
// state for `keep_ms`, so a run of orders makes one request.

import * as pluglane from "pluglane";
import { Verdict } from "pluglane";

export function handle(): i32 {
  return pluglane.run(enrich);
}

function enrich(): Verdict {
  // A timer forgets the record, so customers who have gone take no room.
  if (pluglane.firedTimer() == "forget") {
    pluglane.remove("state.record");
    return Verdict.Drop;
  }
  if (!pluglane.has("state.record")) {
    const status = pluglane.fetch(
      `${pluglane.text("config.url")}/${encodeURIComponent(pluglane.text("key"))}.json`,
    );
    if (status < 0) return Verdict.Retry;
    if (status == 429 || status >= 500) return pluglane.retry(`the customer service answered ${status}`);
    if (status != 200) return pluglane.reject(`the customer service answered ${status}`);
    pluglane.set("state.record", pluglane.get("response.body")!);
    pluglane.setTimer("forget", pluglane.int("config.keep_ms"));
  }
  pluglane.set("json.record", pluglane.get("state.record")!);
  return Verdict.Pass;
}
