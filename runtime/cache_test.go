package runtime

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pluglane/pluglane/plugs"
	"github.com/pluglane/pluglane/runtime/internal/wasm"
)

// largeModule has that much data.
func largeModule(t *testing.T, size plugs.Size) Options {
	return Options{Path: writeFile(t, assemble(func(m *wasm.Module) { m.Data = []wasm.Data{{Passive: true, Bytes: make([]byte, size)}} }))}
}

func TestSecondStartDoesNotCompile(t *testing.T) {
	host, options := Host{CacheDir: filepath.Join(t.TempDir(), "cache")}, largeModule(t, 20*plugs.MiB)
	start := func() (entry string, status os.FileInfo) {
		t.Helper()
		module := load(t, newRuntime(t, host), options)
		call(plugOf(t, module), "x").passes(t, "x")
		entries, _ := filepath.Glob(filepath.Join(host.CacheDir, "*", "*", "*"))
		if len(entries) != 1 {
			t.Fatalf("the entries are %q", entries)
		}
		status, _ = os.Stat(entries[0])
		return entries[0], status
	}
	entry, written := start()
	if _, read := start(); !os.SameFile(written, read) || !written.ModTime().Equal(read.ModTime()) {
		t.Error("the entry was written again")
	}
	if err := os.Truncate(entry, written.Size()/2); err != nil {
		t.Fatal(err)
	}
	if _, mended := start(); mended.Size() != written.Size() {
		t.Error("the damaged entry is still there")
	}
}

func TestUnusableCacheIsPassedOver(t *testing.T) {
	open := t.TempDir()
	if err := os.Chmod(open, 0o777); err != nil {
		t.Fatal(err)
	}
	for folder, want := range map[string]string{open: "another user can write", guestPath: "not a directory"} {
		var log bytes.Buffer
		r := newRuntime(t, Host{CacheDir: folder, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		call(plugOf(t, load(t, r, largeModule(t, smallestCached))), "").passes(t, "")
		wantText(t, log.String(), "not being cached", want)
	}
	if size := folderSize(open); size != 0 {
		t.Errorf("%d bytes were written to an open folder", size)
	}
}

func TestPruneKeepsTheLatestAndWhatIsNotOurs(t *testing.T) {
	root := t.TempDir()
	names := []string{"other", entryPrefix + strings.Repeat("a", 64), entryPrefix + strings.Repeat("b", 64), entryPrefix + strings.Repeat("c", 64)}
	for i, name := range names {
		folder := filepath.Join(root, name)
		if os.Mkdir(folder, 0o700) != nil || os.WriteFile(filepath.Join(folder, "code"), make([]byte, 10), 0o600) != nil ||
			os.Chtimes(folder, time.Time{}, time.Unix(int64(1000+i), 0)) != nil {
			t.Fatal("cannot make", folder)
		}
	}
	prune(root, 25)
	for i, name := range names {
		if _, err := os.Stat(filepath.Join(root, name)); (err != nil) != (i == 1) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestConcurrentLoads(t *testing.T) {
	r, options := newRuntime(t, Host{CacheDir: filepath.Join(t.TempDir(), "cache")}), largeModule(t, smallestCached)
	var loads sync.WaitGroup
	for range 8 {
		loads.Go(func() {
			module, err := r.Load(t.Context(), "m", options)
			if err != nil {
				t.Error(err)
				return
			}
			defer module.Close()
			if got := call(plugOf(t, module), ""); got.err != nil {
				t.Error(got.err)
			}
		})
	}
	loads.Wait()
}
