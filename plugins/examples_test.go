package plugins_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pluglane/pluglane/internal/sdktest"
	"github.com/pluglane/pluglane/internal/testenv"
)

// These modules are committed, and tested as they lie: CI rebuilds them first.
var committed = []string{"balance", "redact", "upper", "upper-bento"}

// These have tests of their own: the first in its folder, and the others with their connectors.
var wholeJobs = []string{"clean-jsonl", "github-webhooks", "rabbitmq-ledger"}

// sampleLines holds a line that each example's sample input must give.
var sampleLines = map[string]string{
	"balance":     `{"account":"alice","amount":-350,"balance":850}`,
	"enrich":      `{"order":3,"customer":"c1","record":{"tier":"gold","country":"DE"}}`,
	"invoice":     `{"number":2,"order":"A-2","net":990,"tax":{"19":188},"gross":1178}`,
	"ledger":      `{"id":4,"account":"alice","amount":200,"balance":120}`,
	"rate-limit":  `{"sensor":"freezer","celsius":-4}`,
	"redact":      `{"order":1,"customer":{"email":"a***@example.com","country":"DE"}}`,
	"sessions":    `{"user":"alice","clicks":3,"seconds":0}`,
	"split-order": `{"sku":"ink","quantity":1,"order":"A-1","line":2}`,
	"triage":      `{"id":1,"amount":250,"country":"DE"}`,
	"upper":       `ONLY ASCII LETTERS CHANGE: GRößE`,
	"upper-bento": `RUNS UNCHANGED`,
}

func TestExamples(t *testing.T) {
	files, err := filepath.Glob(testenv.Path("plugins", "examples", "*", "exchange.toml"))
	files = slices.DeleteFunc(files, func(file string) bool { return slices.Contains(wholeJobs, filepath.Base(filepath.Dir(file))) })
	if err != nil || len(files) != len(sampleLines) {
		t.Fatalf("found %d examples, and lines for %d (%v)", len(files), len(sampleLines), err)
	}
	for _, file := range files {
		source := filepath.Dir(file)
		name := filepath.Base(source)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host, dir := testenv.Host(t), copyExample(t, source)
			sdktest.Run(t, dir, host, "test")

			// The enrich example asks this server.
			server := httptest.NewServer(http.FileServer(http.Dir(source)))
			defer server.Close()
			got := sdktest.Run(t, dir, testenv.Tool(t, "env"), "CUSTOMERS="+server.Listener.Addr().String(), host, "run")
			if !slices.Contains(strings.Split(got, "\n"), sampleLines[name]) {
				t.Errorf("host run wrote:\n%swhich lacks %s", got, sampleLines[name])
			}
		})
	}
}

// copyExample returns a folder with what the example needs to run, so that a run leaves the checkout alone.
func copyExample(t *testing.T, source string) string {
	dir, module := t.TempDir(), filepath.Base(source)+".wasm"
	files := map[string]string{module: filepath.Join(source, module)}
	if !slices.Contains(committed, filepath.Base(source)) {
		files[module] = sdktest.Build(t, source)
	}
	for _, pattern := range []string{"exchange*.toml", "input.*"} {
		matches, _ := filepath.Glob(filepath.Join(source, pattern))
		for _, match := range matches {
			files[filepath.Base(match)] = match
		}
	}
	for name, from := range files {
		content, err := os.ReadFile(from)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), content, 0o666)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestQuickStart(t *testing.T) {
	host := testenv.Host(t)
	sdktest.Run(t, testenv.Path(), host, "test")
	got := sdktest.Run(t, testenv.Path(), host, "run")
	const last = `"body":{"id":"p6","account":"alice","amount":40,"email":"a***@example.com","balance":890}`
	if strings.Count(got, "\n") != 6 || strings.Count(got, "***@") != 6 || !strings.Contains(got, last) {
		t.Errorf("host run wrote:\n%s", got)
	}
}
