package store

import (
	"fmt"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// A breaker turns each way in which Pebble would end the process, or never finish, into a broken store.
type breaker struct{ store *Store }

func (b breaker) install(options *pebble.Options) {
	options.Logger, options.FS = b, watchedFS{options.FS, b}
	options.EventListener = &pebble.EventListener{
		// Pebble would retry a flush on a full disk for ever, while writes stall with no word.
		BackgroundError: b.store.fail,
		// By default this goes to Fatalf, which would hold the reader that met the damage for ever.
		DataCorruption: func(damage pebble.DataCorruptionInfo) {
			b.store.fail(fmt.Errorf("%s is damaged or missing; import a backup into a new data folder: %w", damage.Path, damage.Details))
		},
		WALCreated: func(created pebble.WALCreateInfo) { _ = b.haltOn(created.Err) },
	}
}

// haltOn does not return from an error, as Pebble cannot go on from it.
func (b breaker) haltOn(err error) error {
	if err != nil {
		b.store.fail(err)
		select {}
	}
	return nil
}

func (breaker) Infof(string, ...any)  {}
func (breaker) Errorf(string, ...any) {}

func (b breaker) Fatalf(format string, args ...any) { _ = b.haltOn(fmt.Errorf(format, args...)) }

// A watchedFS keeps from Pebble the errors that it does not survive, beyond the reach of any recover. One
// while it changes logs has it unlock a free mutex, and one late in Open leaves a compaction running on what
// Open tears down.
type watchedFS struct {
	vfs.FS
	breaker breaker
}

func (w watchedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	// Pebble syncs the names of a new manifest and of the marker that points to it together, so a power loss
	// could keep the marker alone, and the store would not open.
	if strings.HasPrefix(w.PathBase(name), "marker.manifest.") {
		dir, _ := w.OpenDir(w.PathDir(name)) // errors do not return
		_, _ = dir.Sync(), dir.Close()
	}
	return w.watch(w.FS.Create(name, category))
}

func (w watchedFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return w.watch(w.FS.ReuseForWrite(old, name, category))
}

func (w watchedFS) OpenDir(name string) (vfs.File, error) { return w.watch(w.FS.OpenDir(name)) }
func (w watchedFS) Rename(old, name string) error         { return w.breaker.haltOn(w.FS.Rename(old, name)) }
func (w watchedFS) Unwrap() vfs.FS                        { return w.FS }

func (w watchedFS) List(dir string) ([]string, error) {
	names, err := w.FS.List(dir)
	return names, w.breaker.haltOn(err)
}

func (w watchedFS) watch(file vfs.File, err error) (vfs.File, error) {
	return watchedFile{file, w.breaker}, w.breaker.haltOn(err)
}

type watchedFile struct {
	vfs.File
	breaker breaker
}

func (f watchedFile) Write(data []byte) (int, error) {
	n, err := f.File.Write(data)
	return n, f.breaker.haltOn(err)
}

func (f watchedFile) Sync() error     { return f.breaker.haltOn(f.File.Sync()) }
func (f watchedFile) SyncData() error { return f.breaker.haltOn(f.File.SyncData()) }
func (f watchedFile) Close() error    { return f.breaker.haltOn(f.File.Close()) }
