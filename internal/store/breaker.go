package store

import (
	"fmt"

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

// A watchedFS keeps the errors of the write-ahead log from Pebble. One that it meets while changing logs
// has it panic and then unlock a free mutex, which no recover catches.
type watchedFS struct {
	vfs.FS
	breaker breaker
}

func (w watchedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := w.FS.Create(name, category)
	return w.watch(file, category, err)
}

func (w watchedFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := w.FS.ReuseForWrite(old, name, category)
	return w.watch(file, category, err)
}

func (w watchedFS) Unwrap() vfs.FS { return w.FS }

func (w watchedFS) watch(file vfs.File, category vfs.DiskWriteCategory, err error) (vfs.File, error) {
	if err != nil || category != "pebble-wal" {
		return file, err
	}
	return watchedLog{file, w.breaker}, nil
}

type watchedLog struct {
	vfs.File
	breaker breaker
}

func (l watchedLog) Write(data []byte) (int, error) {
	n, err := l.File.Write(data)
	return n, l.breaker.haltOn(err)
}

func (l watchedLog) Sync() error     { return l.breaker.haltOn(l.File.Sync()) }
func (l watchedLog) SyncData() error { return l.breaker.haltOn(l.File.SyncData()) }
func (l watchedLog) Close() error    { return l.breaker.haltOn(l.File.Close()) }
