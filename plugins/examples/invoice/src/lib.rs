//! Turns an order into an invoice with serde_json, which suits a plug that reshapes the whole body.

use std::collections::BTreeMap;

use pluglane::{Error, Message, Result, Verdict};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Order {
    order: String,
    lines: Vec<Line>,
}

#[derive(Deserialize)]
struct Line {
    quantity: u32,
    cents: u32,
    tax_percent: u8,
}

/// The sums of 32-bit quantities and prices cannot overflow 128 bits.
#[derive(Serialize)]
struct Invoice {
    number: i64,
    order: String,
    net: u128,
    tax: BTreeMap<u8, u128>,
    gross: u128,
}

pluglane::export!(handle);

fn handle(message: &Message) -> Result {
    let Order { order, lines } = serde_json::from_str(message.text("body")?)?;
    if lines.is_empty() {
        return Err(Error::reject("the order has no lines"));
    }

    let mut net_by_rate = BTreeMap::<u8, u128>::new();
    for line in lines {
        *net_by_rate.entry(line.tax_percent).or_default() +=
            u128::from(line.quantity) * u128::from(line.cents);
    }
    let net = net_by_rate.values().sum();
    // Tax is rounded once for each rate, half up.
    let mut tax = net_by_rate;
    for (percent, amount) in &mut tax {
        *amount = (*amount * u128::from(*percent) + 50) / 100;
    }

    let invoice = Invoice {
        // A failed attempt takes no number, so each shop's invoices have no gaps.
        number: message.add("state.invoices", 1)?,
        order,
        net,
        gross: net + tax.values().sum::<u128>(),
        tax,
    };
    message.set("json", serde_json::to_vec(&invoice)?);
    Ok(Verdict::Pass)
}
