//! Splits an order into one message for each of its lines, which gains the order's id and its place.

const std = @import("std");
const pluglane = @import("pluglane");

pub const panic = pluglane.panic;

export fn handle() i32 {
    return pluglane.run(split);
}

fn split() !pluglane.Verdict {
    const order = try pluglane.text("json.order");
    const lines = try pluglane.text("json.lines");
    if (lines[0] != '[') return pluglane.reject("json.lines is not an array");

    // One pass over the array. Asking the host for json.lines.0, json.lines.1 and so on is simpler, but
    // has it skip the earlier lines each time.
    var scanner = std.json.Scanner.initCompleteInput(pluglane.allocator, lines);
    _ = try scanner.next();
    var place: i64 = 1;
    while (try scanner.peekNextTokenType() != .array_end) : (place += 1) {
        const start = scanner.cursor;
        if (lines[start] != '{') return pluglane.reject(pluglane.format("line {d} is not an object", .{place}));
        try scanner.skipValue();
        pluglane.set("json", lines[start..scanner.cursor]);
        pluglane.set("json.order", order);
        pluglane.setInt("json.line", place);
        pluglane.emit();
    }
    return .drop;
}
