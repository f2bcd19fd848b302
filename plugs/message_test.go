package plugs_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pluglane/pluglane/plugs"
)

// describe gives all that can be seen of a message.
func describe(m *plugs.Message) string {
	var labels []string
	for label := range m.Labels() {
		labels = append(labels, fmt.Sprintf("%d %q %q %v", label.Kind, label.Name, label.Value, label.JSON))
	}
	slices.Sort(labels)
	return fmt.Sprintf("%q json=%v %v", m.Body(), m.IsJSON(), labels)
}

func message(t testing.TB, settings ...string) (m plugs.Message) {
	for pair := range slices.Chunk(settings, 2) {
		if err := m.Set(plugs.MustSelector(pair[0]), []byte(pair[1])); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

func get(m *plugs.Message, selector string) string {
	value, found, err := m.Get(plugs.MustSelector(selector))
	switch {
	case err != nil:
		return "error: " + err.Error()
	case !found:
		return "absent"
	}
	return string(value)
}

func TestSelectors(t *testing.T) {
	m := message(t, "body", `{"s":"a\nb","n":1.10}`, "body.t", `"x"`, "json.o.p", " [1] ",
		"header.X-Name", "1", "header.x-name", "2", "header.empty", "", "user_id", "u", "created_by", "", "query.Page", "3")
	for selector, want := range map[string]string{
		"body": `{"s":"a\nb","n":1.10,"t":"\"x\"","o":{"p":[1]}}`, "body.s": "a\nb", "json.s": `"a\nb"`, "body.n": "1.10", "body.o.p": "[1]",
		"body.none": "absent", "header.X-NAME": "2", "header.empty": "", "user_id": "u", "created_by": "absent",
		"query.Page": "3", "query.page": "absent",
	} {
		if got := get(&m, selector); got != want {
			t.Errorf("%s: got %q, want %q", selector, got, want)
		}
	}
	if !strings.Contains(describe(&m), `"X-Name" "2"`) {
		t.Errorf("the header lost its spelling: %s", describe(&m))
	}
	if err := m.Set(plugs.MustSelector("json.a"), []byte("{")); err == nil {
		t.Error("set a member to what is not JSON")
	}
	if m.SetBody([]byte("text")); !strings.HasPrefix(get(&m, "body.a"), "error: body.a: the body is not JSON") {
		t.Error(get(&m, "body.a"))
	}
	for _, wrong := range []string{"", "Body", "body.", "header", "headers.x", "state.x", "message_id.x"} {
		if _, err := plugs.ParseSelector([]byte(wrong)); err == nil {
			t.Errorf("%q was taken", wrong)
		}
	}
}

func TestACopyIsIndependent(t *testing.T) {
	var arena plugs.Arena
	original := message(t, "json.a", "1", "header.h", "1", "header.g", "1", "message_id", "1")
	want := describe(&original)
	changed := original
	changed.UseArena(&arena)
	for _, selector := range []string{"json.a", "header.h", "header.new", "message_id"} {
		if changed.Set(plugs.MustSelector(selector), []byte("2")) != nil || changed.Delete(plugs.MustSelector("header.g")) != nil {
			t.Fatal(selector)
		}
	}
	clone, wantOfClone := changed.Clone(), describe(&changed)
	arena.Reset()
	arena.Copy(bytes.Repeat([]byte("#"), 16))
	if describe(&original) != want || describe(&clone) != wantOfClone {
		t.Errorf("%s\n%s", describe(&original), describe(&clone))
	}
}

func TestHandlingAMessageAllocatesNothing(t *testing.T) {
	var arena plugs.Arena
	original := message(t, "json", `{"a":"text","b":{"c":1}}`, "header.h", "1")
	member, added, header, value := plugs.MustSelector("body.b.c"), plugs.MustSelector("body.d"), plugs.MustSelector("header.g"), []byte("2")
	if allocations := testing.AllocsPerRun(100, func() {
		arena.Reset()
		m := original
		m.UseArena(&arena)
		if _, found, _ := m.Get(member); !found || m.Set(added, value) != nil || m.Set(header, value) != nil {
			t.Fatal(describe(&m))
		}
		m.SetJSON(m.AppendEnvelope(m.Buffer(256)))
		if err := m.Unwrap(); err != nil {
			t.Fatal(err)
		}
	}); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestTheEnvelopeIsMarkedOnlyWhereAmbiguous(t *testing.T) {
	for want, m := range map[string]plugs.Message{
		`{"fields":{"message_id":"7"},"headers":{"H":"v"},"body":{"a":1.10}}`:            message(t, "json", `{"a":1.10}`, "message_id", "7", "header.H", "v", "query.q", "hidden"),
		`{"fields":{},"headers":{},"body":"hi"}`:                                         message(t, "body", "hi"),
		`{"fields":{},"headers":{},"body":"{\"a\":1}"}`:                                  message(t, "body", `{"a":1}`),
		`{"fields":{},"headers":{},"body":"{broken"}`:                                    message(t, "json", "{}", "body", "{broken"),
		`{"fields":{},"headers":{},"body":"hi","encoded":{"body":"json"}}`:               message(t, "json", `"hi"`),
		`{"fields":{},"headers":{},"body":"/w==","encoded":{"body":"base64"}}`:           message(t, "body", "\xff"),
		`{"fields":{},"headers":{"h":"/w=="},"body":"","encoded":{"header.h":"base64"}}`: message(t, "header.h", "\xff"),
	} {
		if got := m.AppendEnvelope(nil); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestUnwrappingAForeignEnvelope(t *testing.T) {
	m := message(t, "header.Kept", "1", "header.Both", "outer", "source", "queue", "user_id", "outer", "body",
		`{"body": {"a": 1}, "headers": {"both": 2, "list": [1]}, "fields": {"message_id": 9007199254740993, "source": "x", "destination": "y", "user_id": null, "new": 1}}`)
	if err := m.Unwrap(); err != nil {
		t.Fatal(err)
	}
	const want = `{"fields":{"message_id":"9007199254740993","source":"queue","user_id":"outer"},"headers":{"Kept":"1","Both":2,"list":[1]},"body":{"a": 1}}`
	if got := m.AppendEnvelope(nil); string(got) != want {
		t.Errorf("got %s", got)
	}
	for _, wrong := range []string{`{"a":1}`, `[]`, `{"body":1,"headers":[]}`, `{"body":"!","encoded":{"body":"base64"}}`, `{"body":1,"body":2}`} {
		if m := message(t, "body", wrong); m.Unwrap() == nil || string(m.Body()) != wrong {
			t.Errorf("%s was unwrapped or changed", wrong)
		}
	}
}

func FuzzEnvelopesAndRecordsGiveTheMessageBack(f *testing.F) {
	f.Add([]byte(`"hi"`), true, "Name", []byte("\xff"))
	f.Add([]byte(`{"body":"aGk=","encoded":{"body":"base64"},"headers":{"a":1}}`), false, "a.b", []byte("<\n>"))
	f.Fuzz(func(t *testing.T, body []byte, decode bool, name string, value []byte) {
		var m plugs.Message
		if m.SetBody(body); decode {
			_ = m.Decode()
		}
		for _, text := range []string{"header." + name, "message_id", "source", name} {
			if selector, err := plugs.ParseSelector([]byte(text)); err == nil && selector.Kind != plugs.KindAttribute {
				_, _ = m.Identity(selector)
				if _ = m.Set(selector, value); selector.String() != text {
					t.Fatalf("%q reads back as %q", text, selector)
				}
			}
		}
		if m.IsJSON() && m.Decode() != nil || len(body) > 900 {
			return
		}
		var stored plugs.Message
		if rest, err := stored.ReadRecord(m.AppendRecord(nil)); err != nil || len(rest) > 0 || describe(&stored) != describe(&m) {
			t.Fatalf("%s was stored as %s: %v", describe(&m), describe(&stored), err)
		}
		if back, err := plugs.ReadEnvelope(m.AppendEnvelope(nil)); err != nil || describe(&back) != describe(&m) {
			t.Fatalf("%s came back as %s: %v", describe(&m), describe(&back), err)
		}
		// Any bytes at all give a message or an error.
		_, _ = stored.ReadRecord(body)
		_, _ = plugs.ReadEnvelope(body)
	})
}
