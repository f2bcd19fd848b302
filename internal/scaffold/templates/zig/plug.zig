//! This plug keeps a running total for each key.

const pluglane = @import("pluglane");

pub const panic = pluglane.panic;

export fn handle() i32 {
    return pluglane.run(addUp);
}

fn addUp() !pluglane.Verdict {
    const amount = try pluglane.int("body.amount");
    if (amount == 0) return .drop;
    pluglane.setInt("json.total", try pluglane.add("state.total", amount));
    return .pass;
}
