package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/settings"
	"github.com/pluglane/pluglane/internal/testenv"
)

// FuzzTheFile wants of any text either an error or routes that are whole.
func FuzzTheFile(f *testing.F) {
	examples, _ := filepath.Glob(testenv.Path("plugins", "examples", "*", defaultFile))
	for _, path := range append(examples, testenv.Path(defaultFile)) {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	path := filepath.Join(f.TempDir(), defaultFile)
	f.Fuzz(func(t *testing.T, text []byte) {
		content, binder, err := settings.Parse(path, text)
		if err != nil {
			return
		}
		binder.Literal = true
		file, err := config.Read(path, content, binder, connectors)
		if err != nil {
			return
		}
		if len(file.Order) != len(file.Routes) || len(file.Order) == 0 {
			t.Fatalf("%d routes, of which %d are in order", len(file.Routes), len(file.Order))
		}
		for _, route := range file.Order {
			if route.From != nil && route.From.Settings == nil {
				t.Fatalf("route %s has a source with no settings", route.Name)
			}
			for name, sink := range route.Sinks() {
				if sink.Settings == nil && file.Routes[sink.Route.Name] == nil {
					t.Fatalf("the sink %s of route %s leads nowhere", name, route.Name)
				}
			}
		}
	})
}
