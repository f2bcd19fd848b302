package settings_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/pluglane/pluglane/internal/settings"
	"github.com/pluglane/pluglane/plugs"
)

type inner struct {
	Wait time.Duration `toml:"wait" default:"5s"`
}

type table struct {
	Name   string           `toml:"name" filled:"true"`
	Mode   string           `toml:"mode" enum:"fast,safe" default:"safe"`
	Token  string           `toml:"token" secret:"true"`
	Paths  []string         `toml:"paths" path:"true"`
	Count  int              `toml:"count"`
	Share  float64          `toml:"share" zero:"true"`
	On     bool             `toml:"on"`
	Size   plugs.Size       `toml:"size"`
	Inner  inner            `toml:"inner"`
	Named  map[string]inner `toml:"named"`
	Listed []inner          `toml:"listed"`
	Any    any              `toml:"any"`
}

func bind(text string) (bound table, err error) {
	content, binder, err := settings.Parse("/project/x.toml", []byte(text))
	if err != nil {
		return bound, err
	}
	binder.Bind("", content, &bound)
	return bound, binder.Err()
}

func TestBinding(t *testing.T) {
	t.Setenv("COUNT", "7")
	t.Setenv("QUOTES", `a"${COUNT}`)
	t.Setenv("EMPTY", "")
	got, err := bind("\ufeffname = '${QUOTES} ${EMPTY:-x} $${COUNT} $1'\r\n" + `
		paths = "in.jsonl"
		count = "${COUNT}"
		on = "${UNSET_FLAG:-true}"
		share = 1
		size = "1.5 KiB"
		named.a = {}
		any = { list = ["${COUNT}", 1] }
		[[listed]]
		wait = "1h"`)
	dir, _ := filepath.Abs("/project")
	want := table{
		Name: `a"${COUNT} x ${COUNT} $1`, Mode: "safe", Paths: []string{filepath.Join(dir, "in.jsonl")}, Count: 7, Share: 1, On: true, Size: 1536,
		Inner: inner{5 * time.Second}, Named: map[string]inner{"a": {5 * time.Second}}, Listed: []inner{{time.Hour}},
		Any: map[string]any{"list": []any{"7", int64(1)}},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestFaults(t *testing.T) {
	t.Setenv("EMPTY", "")
	for text, want := range map[string]string{
		`name = ""`:                           "name: is empty",
		`name = 1`:                            "name: must be a string in quotes, not 1",
		`name = "${oops"`:                     "name: ${ starts neither",
		`token = "${EMPTY}"`:                  "token: is empty or not valid",
		`token = 12345`:                       "token: is empty or not valid (it is secret",
		`mode = "fats"`:                       `mode: "fats" is unknown; did you mean "fast"?`,
		`count = "3"`:                         "count: must be a whole number with no quotes",
		`count = 1.5`:                         "count: must be a whole number",
		`share = nan`:                         "share: must be a number",
		`share = -1`:                          "share: -1 is negative",
		`on = "yes"`:                          "on: must be true or false",
		`size = "1,5MB"`:                      `size: "1,5MB" is not a size`,
		`named = 1`:                           "named: must be a table",
		`named."a b".wiat = "1s"`:             `named."a b".wiat: unknown key; did you mean "wait"?`,
		`listed = [{}, { wait = true }]`:      "listed[1].wait: must be a string",
		"\xff\xfen\x00":                       "the file is UTF-16",
		"any = " + strings.Repeat("[", 1<<20): "nest",
	} {
		if _, err := bind(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %.200v, want %s", text, err, want)
		}
	}
}
