// This plug keeps a running total for each key.

#include "pluglane.h"

PL_HANDLER(handle) {
  int64_t amount, total;
  if (!pl_int("body.amount", &amount)) return PL_REJECT;
  if (amount == 0) return PL_DROP;
  if (!pl_add("state.total", amount, &total)) return PL_REJECT;
  pl_set_int("json.total", total);
  return PL_PASS;
}
