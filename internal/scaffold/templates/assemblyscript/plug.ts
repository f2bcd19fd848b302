// This plug keeps a running total for each key.

import * as pluglane from "pluglane";
import { Verdict } from "pluglane";

export function handle(): i32 {
  return pluglane.run(addUp);
}

function addUp(): Verdict {
  const amount = pluglane.int("body.amount");
  if (amount == 0) return Verdict.Drop;
  pluglane.setInt("json.total", pluglane.add("state.total", amount));
  return Verdict.Pass;
}
