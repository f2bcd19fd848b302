// An Extism plugin on the official AssemblyScript PDK, which knows nothing of its host.
import { Config, Host, Var } from "@extism/as-pdk";

function stop(message: string | null, file: string | null, line: u32, column: u32): void {}

export function trail(): i32 {
  const before = Var.get("trail");
  const separator = Config.get("separator");
  let trail = Host.inputString();
  if (before != null && separator != null) {
    trail = String.UTF8.decode(before.buffer) + separator + trail;
  }
  // The PDK's outputString counts characters where it should count bytes.
  const bytes = Uint8Array.wrap(String.UTF8.encode(trail));
  Var.set("trail", bytes);
  Host.output(bytes);
  return 0;
}
