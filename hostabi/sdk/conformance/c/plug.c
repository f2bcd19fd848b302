// The conformance plug for C. The suite in hostabi/sdk says what each operation must do.

#include <assert.h>
#include <string.h>

#include "pluglane.h"

static const char *op, *from, *to;

static bool is(const char *name) { return strcmp(op, name) == 0; }

static void set_bytes(const char *selector, pl_bytes value) { pl_set(selector, value.data, value.len); }

static pl_verdict fetch(pl_request request) {
  pl_response response;
  if (!pl_fetch(request, &response)) return PL_RETRY;
  pl_set_int(to, response.status);
  set_bytes("body", response.body);
  set_bytes("header.answer", pl_get("response.header.x-answer"));
  return PL_PASS;
}

PL_HANDLER(other) { return PL_DROP; }

PL_HANDLER(handle) {
  if (!pl_text_or("header.op", "", &op) || !pl_text_or("header.from", "body", &from) ||
      !pl_text_or("header.to", "header.result", &to)) {
    return PL_REJECT;
  }
  const char *text;
  int64_t whole;
  double number;
  if (is("copy")) {
    pl_bytes value = pl_get(from);
    if (!value.data) return PL_DROP;
    set_bytes(to, value);
  } else if (is("text") || is("text_or")) {
    if (!(is("text") ? pl_text(from, &text) : pl_text_or(from, "absent", &text))) return PL_REJECT;
    pl_set_text(to, text);
  } else if (is("int") || is("int_or")) {
    if (!(is("int") ? pl_int(from, &whole) : pl_int_or(from, -7, &whole))) return PL_REJECT;
    pl_set_int(to, whole);
  } else if (is("float") || is("float_or")) {
    if (!(is("float") ? pl_float(from, &number) : pl_float_or(from, 0.5, &number))) return PL_REJECT;
    pl_set_float(to, number);
  } else if (is("bool")) {
    pl_set_bool(to, pl_is_true(from));
  } else if (is("add")) {
    if (!pl_int(from, &whole) || !pl_add("state.sum", whole, &whole)) return PL_REJECT;
    pl_set_int(to, whole);
  } else if (is("delete")) {
    pl_delete(from);
  } else if (is("swap")) {
    pl_bytes first = pl_get(from), second = pl_get(to);
    set_bytes(from, second);
    set_bytes(to, first);
  } else if (is("emit")) {
    pl_emit();
    pl_set_text("body", "second");
    pl_emit();
    return PL_DROP;
  } else if (is("log")) {
    for (pl_level level = PL_DEBUG; level <= PL_ERROR; level++)
      pl_log(level, pl_get(from).data);
  } else if (is("retry")) {
    return pl_retry(pl_get(from).data);
  } else if (is("reject")) {
    return pl_reject(pl_get(from).data);
  } else if (is("panic")) {
    pl_panic(pl_get(from).data);
  } else if (is("fault")) {
    size_t index = strlen(from);
    assert(index < 1);
  } else if (is("now")) {
    pl_set_int(to, pl_now());
  } else if (is("set_timer")) {
    pl_set_timer(from, 1500);
  } else if (is("cancel_timer")) {
    pl_cancel_timer(from);
  } else if (is("timer_due")) {
    if (pl_timer_due(from) < 0) return PL_DROP;
    pl_set_int(to, pl_timer_due(from));
  } else if (is("get")) {
    return fetch((pl_request){.url = from});
  } else if (is("post")) {
    const pl_header headers[] = {{"X-One", "1"}, {"X-Two", "2"}};
    return fetch((pl_request){from, "POST", headers, 2, pl_get("body")});
  } else if (pl_fired_timer()) {
    pl_set_text(to, pl_fired_timer());
  } else {
    return PL_DROP;
  }
  return PL_PASS;
}
