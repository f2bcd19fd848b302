package jsonscan_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/pluglane/pluglane/internal/jsonscan"
)

// docs returns a document with an index, and with none.
func docs(t testing.TB, text string) []jsonscan.Doc {
	index, err := jsonscan.Check([]byte(text), make([]jsonscan.Member, 0, 16))
	if err != nil {
		t.Fatal(err)
	}
	return []jsonscan.Doc{{Text: []byte(text), Index: index}, {Text: []byte(text)}}
}

func outcome(result []byte, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	return string(result)
}

func TestGet(t *testing.T) {
	const text = ` { "a" : { "b" : [ 10 , {"c":1.10} ] }, "a.b":"dot", "\u0078":null, "back\\":2, "":3, "r":{"s":1,"s":2}, "0":4 } `
	for path, want := range map[string]string{
		"a.b.0": "10", "a.b.1.c": "1.10", "a.b.1": `{"c":1.10}`, `a\.b`: `"dot"`, "x": "null", `back\\`: "2", "0": "4",
		"a.b.2": "", "a.b.-1": "", "a.b.c": "", "a.b.0.0": "", "missing.x": "", "a.": "",
		"r.s": `error: the member "s" is repeated`,
	} {
		for _, doc := range docs(t, text) {
			if got := outcome(doc.Get([]byte(path))); got != want {
				t.Errorf("%s: got %q, want %q", path, got, want)
			}
		}
	}
}

func TestSetAndDelete(t *testing.T) {
	for _, c := range []struct{ text, path, set, deleted string }{
		{`{}`, "a", `{"a":7}`, `{}`},
		{`{"a":1}`, "a", `{"a":7}`, `{}`},
		{` {"a": 1, "b": 2} `, "a", ` {"a": 7, "b": 2} `, ` {"b": 2} `},
		{`{"a": 1 , "b": 2 }`, "b", `{"a": 1 , "b": 7 }`, `{"a": 1  }`},
		{`{"a":{"z":1}}`, `a.b\.c.d"`, `{"a":{"z":1,"b.c":{"d\"":7}}}`, `{"a":{"z":1}}`},
		{`[1,2]`, "1", `[1,7]`, `[1]`},
		{`[1,2]`, "2.a", `[1,2,{"a":7}]`, `[1,2]`},
		{`[1,2]`, "3", `error: cannot set "3" in an array of 2 elements`, `[1,2]`},
		{`{"a":"text"}`, "a.b", `error: cannot set "b" in a value that is neither an object nor an array`, `{"a":"text"}`},
	} {
		for _, doc := range docs(t, c.text) {
			if got := outcome(doc.Set(nil, []byte(c.path), []byte("7"))); got != c.set {
				t.Errorf("setting %s in %s: got %s", c.path, c.text, got)
			}
			if got := outcome(doc.Delete(nil, []byte(c.path))); got != c.deleted {
				t.Errorf("deleting %s from %s: got %s", c.path, c.text, got)
			}
		}
	}
}

func TestCheckNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		`{"a":1,}`: `unexpected '}' at byte 8`, `{"a":`: "ends too soon", "\"\xe9\"": "byte 2 (0xe9) is not UTF-8",
		strings.Repeat("[", 1<<20): "limit of 1000 levels",
	} {
		if _, err := jsonscan.Check([]byte(text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzAgainstTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{`{"a":[1,-2.5e+3,true,null],"b":{"c":"é\n\u00e9 long enough to span words"}}`, `[{"a":1}, 2]`, ` "x" `} {
		f.Add([]byte(seed), []byte("a.0"))
		f.Add([]byte(seed), []byte(`b.c\.d`))
	}
	f.Fuzz(func(t *testing.T, text, path []byte) {
		index, err := jsonscan.Check(text, make([]jsonscan.Member, 0, 3))
		valid := jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true))
		// Half a surrogate pair is JSON, which JavaScript writes; only reading it as text is refused.
		if errors.Is(err, jsonscan.ErrTooDeep) || err == nil && bytes.Contains(bytes.ToLower(text), []byte(`\ud`)) {
			return
		}
		if valid != (err == nil) {
			t.Fatalf("valid: %v, but got %v", valid, err)
		}
		if !valid {
			return
		}
		doc := jsonscan.Doc{Text: text, Index: index}
		if a, b := outcome(doc.Get(path)), outcome((&jsonscan.Doc{Text: text}).Get(path)); a != b {
			t.Fatalf("%q with the index, %q without", a, b)
		}
		if deleted, err := doc.Delete(nil, path); err == nil {
			docs(t, string(deleted))
		}
		if set, err := doc.Set(nil, path, []byte("7")); err == nil && len(path) < 100 && len(text) < 900 {
			if got := outcome(docs(t, string(set))[0].Get(path)); got != "7" {
				t.Fatalf("got %q from %s", got, set)
			}
		}
	})
}
