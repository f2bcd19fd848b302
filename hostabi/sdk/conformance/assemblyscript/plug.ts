// The conformance plug for AssemblyScript. The suite in hostabi/sdk says what each operation must do.

import * as pluglane from "pluglane";
import { Level, Verdict } from "pluglane";

export function handle(): i32 {
  return pluglane.run(operate);
}

export function other(): i32 {
  // These compile only if the SDK stands in for a JavaScript host.
  trace("other", 1, Math.random());
  return pluglane.run(() => Verdict.Drop);
}

function operate(): Verdict {
  const op = pluglane.textOr("header.op", "");
  const from = pluglane.textOr("header.from", "body");
  const to = pluglane.textOr("header.to", "header.result");
  if (op == "copy") {
    if (!pluglane.has(from)) return Verdict.Drop;
    pluglane.set(to, pluglane.get(from)!);
  } else if (op == "text") pluglane.setText(to, pluglane.text(from));
  else if (op == "text_or") pluglane.setText(to, pluglane.textOr(from, "absent"));
  else if (op == "int") pluglane.setInt(to, pluglane.int(from));
  else if (op == "int_or") pluglane.setInt(to, pluglane.intOr(from, -7));
  else if (op == "float") pluglane.setFloat(to, pluglane.float(from));
  else if (op == "float_or") pluglane.setFloat(to, pluglane.floatOr(from, 0.5));
  else if (op == "bool") pluglane.setBool(to, pluglane.isTrue(from));
  else if (op == "add") pluglane.setInt(to, pluglane.add("state.sum", pluglane.int(from)));
  else if (op == "delete") pluglane.remove(from);
  else if (op == "swap") {
    const first = pluglane.get(from)!;
    pluglane.set(from, pluglane.get(to)!);
    pluglane.set(to, first);
  } else if (op == "emit") {
    pluglane.emit();
    pluglane.setText("body", "second");
    pluglane.emit();
    return Verdict.Drop;
  } else if (op == "log") {
    for (let level = Level.Debug; level <= Level.Error; level++) pluglane.log(level, pluglane.text(from));
  } else if (op == "retry") return pluglane.retry(pluglane.text(from));
  else if (op == "reject") return pluglane.reject(pluglane.text(from));
  else if (op == "panic") throw new Error(pluglane.text(from));
  else if (op == "fault") pluglane.setText(to, [""][from.length]);
  else if (op == "now") pluglane.setInt(to, pluglane.now());
  else if (op == "set_timer") pluglane.setTimer(from, 1500);
  else if (op == "cancel_timer") pluglane.cancelTimer(from);
  else if (op == "timer_due") {
    if (pluglane.timerDue(from) < 0) return Verdict.Drop;
    pluglane.setInt(to, pluglane.timerDue(from));
  } else if (op == "get") return answer(pluglane.fetch(from), to);
  else if (op == "post") {
    const headers = new Map<string, string>().set("X-One", "1").set("X-Two", "2");
    return answer(pluglane.fetch(from, "POST", headers, pluglane.get("body")), to);
  } else if (pluglane.firedTimer() != "") pluglane.setText(to, pluglane.firedTimer());
  else return Verdict.Drop;
  return Verdict.Pass;
}

function answer(status: i32, to: string): Verdict {
  if (status < 0) return Verdict.Retry;
  pluglane.setInt(to, status);
  pluglane.set("body", pluglane.get("response.body")!);
  pluglane.setText("header.answer", pluglane.text("response.header.x-answer"));
  return Verdict.Pass;
}
