package cases

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/pluglane/pluglane/plugs"
)

// Things are compared as the text that shows them, so that a case fails exactly when there is a diff.

func difference(want, got string) string {
	const mostLines = 200
	lines := strings.Split(strings.TrimSuffix(udiff.Unified("expected", "actual", want, got), "\n"), "\n")
	if len(lines) > mostLines {
		lines = append(lines[:mostLines], fmt.Sprintf("and %d more lines", len(lines)-mostLines))
	}
	return strings.Join(lines, "\n")
}

// showBody lays JSON out, with its numbers, escapes and member order as they are, and quotes anything else.
func showBody(body []byte) string {
	if value := jsontext.Value(body).Clone(); value.Indent(jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(false)) == nil {
		return "  body: " + strings.ReplaceAll(string(value), "\n", "\n  ") + "\n"
	}
	var text strings.Builder
	for line := range strings.SplitSeq(string(body), "\n") {
		fmt.Fprintf(&text, "  text: %q\n", line)
	}
	return text.String()
}

// show writes the parts of an output that o names.
func (o *Output) show(text *strings.Builder, index int, e *event) {
	fmt.Fprintf(text, "output[%d]\n", index)
	if o.Route != "" {
		fmt.Fprintf(text, "  route: %s\n", e.route)
	}
	if e.destination != "" {
		fmt.Fprintf(text, "  destination: %s\n", e.destination)
	}
	for _, name := range sortedKeys(o.Fields) {
		field, _ := plugs.FieldNamed(name)
		fmt.Fprintf(text, "  %s: %q\n", name, e.message.Field(field))
	}
	for _, name := range sortedKeys(o.Headers) {
		value, _ := e.message.Header(name)
		fmt.Fprintf(text, "  header.%s: %q\n", name, value)
	}
	if o.given {
		text.WriteString(showBody(e.message.Body()))
	}
}

func compareOutputs(expected []Output, actual []*event) string {
	var want, got strings.Builder
	for i, o := range expected {
		e := &event{route: o.Route, destination: o.Destination}
		(&Input{Body: o.Body, Headers: o.Headers, Fields: o.Fields}).fill(&e.message)
		o.show(&want, i, e)
	}
	for i, e := range actual {
		o := &Output{Body: Body{given: true}}
		if i < len(expected) {
			o = &expected[i]
		}
		o.show(&got, i, e)
	}
	return difference(want.String(), got.String())
}

func compareFailures(expected []Failure, actual []*event) string {
	var want, got strings.Builder
	for i := range max(len(expected), len(actual)) {
		var wanted, found string
		if i < len(actual) {
			found = fmt.Sprintf("failure[%d] in route %s: %q\n", i, actual[i].route, actual[i].reason)
		}
		switch {
		case i >= len(expected):
		case i < len(actual) && strings.Contains(actual[i].reason, expected[i].Error) && (expected[i].Route == "" || expected[i].Route == actual[i].route):
			wanted = found
		case expected[i].Route == "":
			wanted = fmt.Sprintf("failure[%d]: %q\n", i, expected[i].Error)
		default:
			wanted = fmt.Sprintf("failure[%d] in route %s: %q\n", i, expected[i].Route, expected[i].Error)
		}
		want.WriteString(wanted)
		got.WriteString(found)
	}
	return difference(want.String(), got.String())
}

// showState writes the keys that named has, with what they hold in values.
func showState(named, values State) string {
	var text strings.Builder
	for _, module := range sortedKeys(named) {
		for _, key := range sortedKeys(named[module]) {
			fmt.Fprintf(&text, "%s, key %q\n", module, key)
			for _, name := range sortedKeys(values[module][key]) {
				fmt.Fprintf(&text, "  %q = %q\n", name, values[module][key][name])
			}
		}
	}
	return text.String()
}

// judge returns how an input's result is not what the case expects, if it is not.
func (i *Input) judge(r result) string {
	switch outcome := r.outcome.String(); {
	case outcome != i.Outcome && r.reason != "":
		return fmt.Sprintf("expected %s, but it failed: %s", i.Outcome, r.reason)
	case outcome != i.Outcome:
		return fmt.Sprintf("expected %s, but the outcome is %s", i.Outcome, outcome)
	case !strings.Contains(r.reason, i.Error):
		return fmt.Sprintf("expected an error with %q, but it is: %s", i.Error, r.reason)
	}
	return ""
}
