package steward

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"

	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/store"
)

// A Backup is an export, or a list of state values, that has been read to its end and found sound.
type Backup struct {
	// Whole says that it is an export, and not only values.
	Whole        bool
	Rows, Values int

	name string
	file io.ReadSeeker
}

// ReadBackup checks a whole file, so that nothing of a bad one is imported.
func ReadBackup(name string, file io.ReadSeeker) (*Backup, error) {
	b := &Backup{name: name, file: file}
	ended := false
	err := b.each(func(l *line) error {
		switch {
		case ended:
			return errors.New("the export goes on after its end")
		case l.Format != 0 && (b.Whole || b.Rows > 0):
			return errors.New("another export starts here")
		case l.Format != 0 && l.Format != store.Format:
			return fmt.Errorf("the export has format %d, and this host reads up to format %d; use a newer Pluglane", l.Format, store.Format)
		case l.Format != 0:
			b.Whole = true
			return nil
		case !b.Whole && (l.Rows != nil || l.Row != nil):
			return errors.New("the first line of the export is missing")
		case l.Rows != nil && *l.Rows != b.Rows:
			return fmt.Errorf("the export was written with %d rows, but has %d", *l.Rows, b.Rows)
		case l.Rows != nil:
			ended = true
			return nil
		case !config.ValidName(l.Route):
			return errors.New(`"route" is missing, or is not a name`)
		}
		if b.Rows++; len(l.Row) > 0 {
			return nil
		}
		b.Values++
		_, err := l.value()
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case b.Whole && !ended:
		return nil, mistakef("%s: the export was cut short after %s, so nothing was imported", name, Count(b.Rows, "row"))
	case !b.Whole && b.Rows == 0:
		return nil, mistakef("%s is empty", name)
	}
	return b, nil
}

// each checks the lines with check, whose errors are told with the place.
func (b *Backup) each(check func(*line) error) error {
	if _, err := b.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	// A row holds at most a few messages, and their size limit is the user's to raise.
	const longestLine = 1 << 30
	lines := bufio.NewScanner(b.file)
	lines.Buffer(make([]byte, 64<<10), longestLine)
	for number := 1; lines.Scan(); number++ {
		text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(text) == 0 {
			continue
		}
		var l line
		err := json.Unmarshal(text, &l, json.RejectUnknownMembers(true))
		if errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("the line was cut short")
		} else if err != nil {
			err = fmt.Errorf("this is not a line of 'state export' or 'state list --json': %w", err)
		} else if err = check(&l); errors.As(err, new(storeFault)) {
			return err
		}
		if err != nil {
			return mistakef("%s:%d: %s", b.name, number, plain(err.Error()))
		}
	}
	return lines.Err()
}

// A storeFault is an error that is not the fault of the line that met it.
type storeFault struct{ error }

func (f storeFault) Unwrap() error { return f.error }

func (b *Backup) eachRow(visit func(*line) error) error {
	return b.each(func(l *line) error {
		if l.Route == "" {
			return nil
		}
		if err := visit(l); err != nil {
			return storeFault{err}
		}
		return nil
	})
}

// SetValues sets the backup's state values through a steward, and leaves all else as it is. Each is first
// shown to check.
func (b *Backup) SetValues(ctx context.Context, check func(*Value) error, steward Doer) error {
	err := b.each(func(l *line) error {
		if l.Module == "" {
			return nil
		}
		value, _ := l.value() // it has been checked
		return check(&value)
	})
	if err != nil {
		return err
	}
	var values []Value
	size := 0
	set := func() error {
		defer func() { values, size = nil, 0 }()
		return steward.Do(ctx, Request{Op: StateSet, Values: values}, io.Discard, io.Discard)
	}
	err = b.eachRow(func(l *line) error {
		if l.Module == "" {
			return nil
		}
		const overhead = 64
		value, _ := l.value()
		values, size = append(values, value), size+overhead+len(value.Key)+len(value.Name)+len(value.Content)
		if size < batchSize {
			return nil
		}
		return set()
	})
	if err != nil {
		return err
	}
	return set()
}

// importKey is set while an import is under way, so that no host runs on half of one.
var importKey = []byte("\x00import")

// Restore makes a stopped host's store what it was at a whole backup.
func (s *Steward) Restore(b *Backup, replace bool) error {
	_, interrupted, err := s.Store.Get(importKey)
	if err != nil {
		return err
	}
	if !replace && !interrupted {
		if err := s.checkEmpty(); err != nil {
			return err
		}
	}
	writes := batch{store: s.Store}
	writes.Set(importKey)
	writes.Delete(renameKey)
	writes.DeleteRange(firstRouteKey, []byte{0xff}) // no name has that byte, as none of UTF-8 does
	err = b.eachRow(func(l *line) error {
		if len(l.Row) > 0 {
			writes.Set(s.route(l.Route).Key(l.Row), l.Data)
		} else if value, err := l.value(); err == nil {
			value.put(&writes.Writes)
		}
		return writes.next()
	})
	if err != nil {
		return err
	}
	writes.Delete(importKey)
	return writes.flush(true)
}

func (s *Steward) checkEmpty() error {
	routes, err := s.storedRoutes()
	for _, route := range routes {
		if held, err := holdsData(s.route(route)); err != nil {
			return err
		} else if held {
			return mistakef("the data folder already holds route %s; add --replace to discard all that it holds, or --values to set only the state values", route)
		}
	}
	return err
}

// settle deals with a command that a crash interrupted: it finishes a rename, and refuses half an import.
func (s *Steward) settle() error {
	if _, interrupted, err := s.Store.Get(importKey); err != nil {
		return err
	} else if interrupted {
		return fmt.Errorf("an import into %s was interrupted; run it again: %s", s.file().Host.DataDir, s.command("state import BACKUP"))
	}
	stored, interrupted, err := s.Store.Get(renameKey)
	if !interrupted {
		return err
	}
	var r Rename
	if err := json.Unmarshal(stored, &r); err != nil {
		return err
	}
	return s.finishRename(&r)
}
