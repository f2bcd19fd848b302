// Routes payments by their content: large ones and those from abroad go to the destination `review`.

import * as pluglane from "pluglane";
import { Verdict } from "pluglane";

export function handle(): i32 {
  return pluglane.run(triage);
}

function triage(): Verdict {
  if (pluglane.isTrue("json.test")) return Verdict.Drop;
  if (pluglane.int("body.amount") >= pluglane.int("config.review_from")) return review("large");
  if (pluglane.text("body.country") != pluglane.text("config.home")) return review("abroad");
  return Verdict.Pass;
}

function review(reason: string): Verdict {
  pluglane.setText("body.review", reason);
  pluglane.setText("destination", "review");
  return Verdict.Pass;
}
