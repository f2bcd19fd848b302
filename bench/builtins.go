package main

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/pluglane/pluglane/bench/rig"
)

// builtinRows runs each built-in with no module. Bento does the same where it has a processor for that, and
// otherwise only copies the lines, which flatters it.
func builtinRows() []rig.Row {
	signed := strings.Repeat("x", usual.Size)
	mac := hmac.New(sha256.New, []byte("secret"))
	mac.Write([]byte(signed))
	mutation := func(text string) map[string]any { return map[string]any{"mutation": text} }
	gzip := map[string]any{"algorithm": "gzip"}

	var rows []rig.Row
	for _, b := range []struct {
		name, plugs string
		count       int
		then        func(line []byte) []byte
		bento       []any
	}{
		{name: "none"},
		{name: "wrap+unwrap", plugs: `"wrap", "unwrap"`},
		{name: "json", plugs: `{ use = "encode", content_encoding = "json" }, "decode", "format", "parse"`},
		{
			name: "gzip", count: 100_000, plugs: `{ use = "encode", content_encoding = "gzip" }, "decode"`,
			bento: []any{map[string]any{"compress": gzip}, map[string]any{"decompress": gzip}},
		},
		{name: "stamps", plugs: `"message_id", "correlation_id", "created_at", "created_by"`},
		{
			name: "set+remove", plugs: `{ use = "set", to = "body.to", value = "x" }, { use = "remove", select = "body.currency" }`,
			bento: []any{mutation("root.to = \"x\"\nroot.currency = deleted()")},
			then: func(line []byte) []byte {
				line = bytes.Replace(line, []byte(`"currency":"EUR",`), nil, 1)
				return append(line[:len(line)-1], `,"to":"x"}`...)
			},
		},
		{name: "filter", plugs: `{ use = "filter", select = "body.currency", equals = ["EUR", "USD"] }`},
		{name: "log", count: 200_000, plugs: `"log"`, bento: []any{map[string]any{"log": map[string]any{"level": "WARN", "message": "message"}}}},
		{name: "verify_hmac", plugs: fmt.Sprintf(`{ use = "set", to = "header.saved", from = "body" }, { use = "set", to = "body", value = %q },
			{ use = "set", to = "header.sum", value = "%x" }, { use = "verify_hmac", secret = "secret", signature = "header.sum" },
			{ use = "set", to = "body", from = "header.saved" }`, signed, mac.Sum(nil))},
	} {
		f := fileJob{events: usual, job: rig.Job{Then: b.then}, route: "incoming = [" + b.plugs + "]\n"}
		if b.count > 0 {
			f.events.Count = b.count
		}
		p := peer{settings: "transform", target: leastRatio, processors: func(steps []any) []any { return append(b.bento, steps[1:]...) }}
		if b.bento == nil {
			p.name = "Bento, only copying"
		}
		f.peers = []peer{p}
		rows = append(rows, f.row("builtin/"+b.name))
	}
	return rows
}
