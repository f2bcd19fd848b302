//! The conformance plug for Zig. The suite in hostabi/sdk says what each operation must do.

const std = @import("std");
const pluglane = @import("pluglane");

pub const panic = pluglane.panic;

export fn handle() i32 {
    return pluglane.run(operate);
}

export fn other() i32 {
    return pluglane.run(drop);
}

fn drop() pluglane.Verdict {
    return .drop;
}

const Op = enum { copy, text, text_or, int, int_or, float, float_or, bool, add, delete, swap, emit, log, retry, reject, panic, fault, now, set_timer, cancel_timer, timer_due, get, post, fired };

fn operate() !pluglane.Verdict {
    const from: []const u8 = pluglane.get("header.from") orelse "body";
    const to: []const u8 = pluglane.get("header.to") orelse "header.result";
    switch (std.meta.stringToEnum(Op, pluglane.get("header.op") orelse "") orelse .fired) {
        .copy => pluglane.set(to, pluglane.get(from) orelse return .drop),
        .text => pluglane.set(to, try pluglane.allocator.dupe(u8, try pluglane.text(from))),
        .text_or => pluglane.set(to, pluglane.get(from) orelse "absent"),
        .int => pluglane.setInt(to, try pluglane.int(from)),
        .int_or => pluglane.setInt(to, try pluglane.intOr(from, -7)),
        .float => pluglane.setFloat(to, try pluglane.float(from)),
        .float_or => pluglane.setFloat(to, try pluglane.floatOr(from, 0.5)),
        .bool => pluglane.setBool(to, pluglane.isTrue(from)),
        .add => pluglane.setInt(to, try pluglane.add("state.sum", try pluglane.int(from))),
        .delete => pluglane.delete(from),
        .swap => {
            const first = try pluglane.text(from);
            pluglane.set(from, try pluglane.text(to));
            pluglane.set(to, first);
        },
        .emit => {
            pluglane.emit();
            pluglane.set("body", "second");
            pluglane.emit();
            return .drop;
        },
        .log => for ([_]pluglane.Level{ .debug, .info, .warn, .err }) |level| pluglane.log(level, try pluglane.text(from)),
        .retry => return pluglane.retry(try pluglane.text(from)),
        .reject => return pluglane.reject(try pluglane.text(from)),
        .panic => @panic(try pluglane.text(from)),
        .fault => pluglane.set(to, ([_][]const u8{""})[from.len]),
        .now => pluglane.setInt(to, pluglane.now()),
        .set_timer => pluglane.setTimer(from, 1500),
        .cancel_timer => pluglane.cancelTimer(from),
        .timer_due => pluglane.setInt(to, pluglane.timerDue(from) orelse return .drop),
        .get => try fetch(.{ .url = from }, to),
        .post => try fetch(.{
            .url = from,
            .method = "POST",
            .headers = &.{ .{ .name = "X-One", .value = "1" }, .{ .name = "X-Two", .value = "2" } },
            .body = try pluglane.text("body"),
        }, to),
        .fired => pluglane.set(to, pluglane.firedTimer() orelse return .drop),
    }
    return .pass;
}

fn fetch(request: pluglane.Request, to: []const u8) !void {
    const response = try pluglane.fetch(request);
    pluglane.setInt(to, response.status);
    pluglane.set("body", response.body);
    pluglane.set("header.answer", try pluglane.text("response.header.x-answer"));
}
