// What the compiler would otherwise import from a JavaScript host. The build script names these.

import { Level, log, setText } from "./transfer";
import { random_get } from "./wasi_snapshot_preview1";

/** Gives the host the message of a `throw` or a failed `assert`, and traps. */
export function panic(
  message: string | null = null,
  file: string | null = null,
  line: u32 = 0,
  _column: u32 = 0,
): void {
  // The first needs no new object, so it also works when the fault is in the allocator.
  const reason = message ? message : "assertion failed";
  setText("error", reason);
  if (file) setText("error", `${reason} (${file}:${line})`);
  unreachable();
}

/** Seeds `Math.random`. */
export function randomSeed(): f64 {
  const bits = memory.data(8);
  random_get(bits, 8);
  return <f64>load<u64>(bits);
}

/** Sends `trace` to the host's log. */
export function traceToLog(
  message: string,
  count: i32 = 0,
  a: f64 = 0,
  b: f64 = 0,
  c: f64 = 0,
  d: f64 = 0,
  e: f64 = 0,
): void {
  log(Level.Info, count > 0 ? `${message} ${[a, b, c, d, e].slice(0, count).join(", ")}` : message);
}
