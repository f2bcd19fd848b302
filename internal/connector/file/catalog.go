package file

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/plugs"
)

// A catalog knows which stream each file is, so that a file is read once whatever becomes of its name. It is
// stored as the stream's name under the file's; how far each stream is finished is the engine's to keep.
type catalog struct {
	space  plugs.Space
	byName map[string]*entry
}

type entry struct {
	name, stream string
	// While this run has had the file open, it knows better than the store how far it was read.
	open   *tracked
	closed *bookmark
}

func (c *catalog) load(env connector.Env) error {
	c.space, c.byName = env.Space.Within([]byte("file ")), map[string]*entry{}
	return c.space.Each(func(name, stream []byte) error {
		c.byName[string(name)] = &entry{name: string(name), stream: string(stream)}
		return nil
	})
}

// put records that the entry's stream is now the file of that name.
func (c *catalog) put(e *entry, name string) error {
	var writes plugs.Writes
	if c.byName[e.name] == e {
		delete(c.byName, e.name)
		writes.Delete(c.space.Key([]byte(e.name)))
	}
	e.name, c.byName[name] = name, e
	writes.Set(c.space.Key([]byte(name)), []byte(e.stream))
	// No sync is needed: the first commit of the stream's progress comes later, and makes this safe too.
	return c.space.Apply(&writes, false)
}

func (s *fileSource) bookmarkOf(e *entry) (mark bookmark, err error) {
	switch {
	case e.open != nil:
		return bookmark{e.open.cursor, e.open.seen}, nil
	case e.closed != nil:
		return *e.closed, nil
	}
	if _, hint := s.intake.Progress(e.stream); len(hint) > 0 {
		err = json.Unmarshal(hint, &mark)
	}
	return mark, err
}

// identify gives a file that was just opened its stream, and the place from which to read it.
func (s *fileSource) identify(ctx context.Context, t *tracked) error {
	if t.stream = t.name; !s.env.Durable {
		return nil
	}
	if known := s.catalog.byName[t.name]; known != nil {
		mark, err := s.bookmarkOf(known)
		if err != nil {
			return err
		}
		if mark.Read.matches(t.file) && (known.open == nil || mark.Read.Size > 0) {
			return s.resume(t, known, mark)
		}
		if err := s.finishRotated(ctx, t, known, mark); err != nil {
			return err
		}
	}
	known, mark, err := s.findRenamed(t)
	if err != nil {
		return err
	}
	return s.resume(t, cmp.Or(known, &entry{stream: rand.Text()}), mark)
}

func (s *fileSource) resume(t *tracked, e *entry, mark bookmark) error {
	if e.open != nil {
		s.drop(e.open)
	}
	t.entry, t.stream, t.cursor, t.seen, e.open = e, e.stream, mark.cursor, mark.Read, t
	if e.name == t.name {
		return nil
	}
	return s.catalog.put(e, t.name)
}

// finishRotated looks beside a file that is no longer what it was for the one that is, and reads the rest of
// that first.
func (s *fileSource) finishRotated(ctx context.Context, current *tracked, known *entry, mark bookmark) error {
	dir := filepath.Dir(current.path)
	siblings, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, sibling := range siblings {
		path := filepath.Join(dir, sibling.Name())
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || !isRotation(current.path, path) {
			continue
		}
		if known.open != nil {
			if !os.SameFile(known.open.info, info) {
				continue
			}
			// Lines may have been added between its last reading and the rotation.
			if err := s.catalog.put(known, s.name(path)); err != nil {
				return err
			}
			return s.catchUp(ctx, known.open)
		}
		file, err := os.Open(path)
		if err != nil {
			continue
		}
		t := s.track(file, path, info)
		if t.format = current.format; mark.Read.Size == 0 || !mark.Read.matches(file) {
			t.close()
			continue
		}
		s.open = append(s.open, t)
		if err := s.resume(t, known, mark); err != nil {
			return err
		}
		return s.catchUp(ctx, t)
	}
	if known.open != nil {
		return s.catchUp(ctx, known.open)
	}
	s.env.Logger.Warn("the file was truncated or replaced, and is read from its start", "file", current.name)
	return nil
}

// findRenamed looks for the stream that a file was under the name that it was rotated from.
func (s *fileSource) findRenamed(t *tracked) (*entry, bookmark, error) {
	for name, known := range s.catalog.byName {
		if known.open != nil || !isRotation(name, t.name) {
			continue
		}
		mark, err := s.bookmarkOf(known)
		if err != nil {
			return nil, mark, err
		}
		if mark.Read.Size > 0 && mark.Read.matches(t.file) && !s.stillHolds(name, mark) {
			return known, mark, nil
		}
	}
	return nil, bookmark{}, nil
}

func (s *fileSource) stillHolds(name string, mark bookmark) bool {
	if !filepath.IsAbs(name) {
		name = filepath.Join(s.env.Dir, name)
	}
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	return mark.Read.matches(file)
}

// isRotation reports whether a log could have been rotated from one name to the other: from app.log or
// app.log.1 to app.log.2, or from app.log to app-2030-01-01.log. Files of other names are different files,
// even if they start alike.
func isRotation(from, to string) bool {
	from = strings.TrimRight(from, "0123456789")
	extension := filepath.Ext(from)
	rest, ok := strings.CutPrefix(to, strings.TrimSuffix(from, extension))
	return ok && to != from && rest != "" && strings.ContainsRune(".-_", rune(rest[0]))
}
