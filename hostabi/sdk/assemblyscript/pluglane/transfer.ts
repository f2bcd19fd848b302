// Strings are UTF-16 here and UTF-8 in the host. They cross through two buffers that are reused. Both
// start as static memory, because the allocator can panic, and a panic needs them.

import * as host from "./pluglane_v1";

const SELECTOR_ROOM: i32 = 1024;
const SPARE: i32 = 4096;

/** Where the value that was last read, or is about to be written, starts. */
export let buffer: usize = memory.data(SPARE);
let capacity: i32 = SPARE;

function reserve(size: i32): void {
  if (size <= capacity) return;
  const larger = heap.alloc(size + SPARE);
  if (capacity > SPARE) heap.free(buffer);
  buffer = larger;
  capacity = size + SPARE;
}

/** Writes text to `buffer` and returns its length. */
function encode(text: string): i32 {
  reserve(text.length);
  if (narrow(changetype<usize>(text), text.length, buffer)) return text.length;
  reserve(String.UTF8.byteLength(text));
  return <i32>String.UTF8.encodeUnsafe(changetype<usize>(text), text.length, buffer);
}

const usualSelector: usize = memory.data(SELECTOR_ROOM);
let unusualSelector: ArrayBuffer | null = null;
let selectorStart: usize = 0;
let selectorLength: i32 = 0;

function select(selector: string): void {
  selectorStart = usualSelector;
  selectorLength = selector.length;
  if (
    selectorLength <= SELECTOR_ROOM &&
    narrow(changetype<usize>(selector), selectorLength, selectorStart)
  )
    return;
  const encoded = String.UTF8.encode(selector);
  unusualSelector = encoded; // keeps it from the collector
  selectorStart = changetype<usize>(encoded);
  selectorLength = encoded.byteLength;
}

/** Copies the low byte of each character, and reports whether all were ASCII. */
function narrow(source: usize, length: i32, target: usize): bool {
  let seen: u64 = 0;
  let at = 0;
  for (; at + 4 <= length; at += 4) {
    let four = load<u64>(source + at * 2);
    seen |= four;
    four = (four | (four >> 8)) & 0x0000ffff0000ffff;
    store<u32>(target + at, <u32>(four | (four >> 16)));
  }
  for (; at < length; at++) {
    const one = load<u16>(source + at * 2);
    seen |= one;
    store<u8>(target + at, one);
  }
  return (seen & 0xff80ff80ff80ff80) == 0;
}

/** Reads a value into `buffer` and returns its length, or -1 if it is absent. */
export function read(selector: string): i32 {
  select(selector);
  const length = host.get(selectorStart, selectorLength, buffer, capacity);
  if (length <= capacity) return length;
  reserve(length);
  return host.get(selectorStart, selectorLength, buffer, capacity);
}

export function write(selector: string, value: usize, length: i32): void {
  select(selector);
  host.set(selectorStart, selectorLength, value, length);
}

/** Sets text. body.NAME writes a JSON string, and json.NAME takes raw JSON. */
export function setText(selector: string, value: string): void {
  const length = encode(value);
  write(selector, buffer, length);
}

/** Removes a value, if it is there. */
export function remove(selector: string): void {
  select(selector);
  host.del(selectorStart, selectorLength);
}

export enum Level {
  Debug,
  Info,
  Warn,
  Error,
}

/** Writes a line to the host's log. */
export function log(level: Level, line: string): void {
  const length = encode(line);
  host.log(level, buffer, length);
}
