package file

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
)

// identify gives a file that was just opened its stream, and the place from which to read it. It is, in this
// order: the file that had its name, a log that was rotated to that name, or a new one. ready is false if it
// is too early to tell.
func (s *fileSource) identify(ctx context.Context, t *tracked) (ready bool, err error) {
	if t.stream = t.name; !s.env.Durable {
		return true, nil
	}
	if known := s.catalog.byName[t.name]; known != nil {
		if same, err := s.isStill(ctx, known, t); err != nil {
			return false, err
		} else if same {
			return true, s.resume(t, known)
		}
	} else if last, found := s.lastRotated(t.name); last != nil {
		if err := s.readUnseen(ctx, t.path, last, found); err != nil {
			return false, err
		}
	}
	ready = true
	for root := range rootsOf(t.name) {
		for _, e := range s.catalog.byRoot[root] {
			switch isCopy := s.isCopy(e, t); {
			case isCopy && !s.isInPlace(e):
				return true, s.resume(t, e)
			case s.Follow && e.Name != t.name && time.Since(t.info.ModTime()).Abs() < rotationGrace && s.isInPlace(e):
				// A log is copied or packed before it is truncated or removed.
				ready = ready && !startsLike(t.file, s.path(e.Name))
			}
		}
	}
	if !ready {
		return false, nil
	}
	e, err := s.catalog.add(t.name, t.format, t.info.ModTime())
	if err != nil {
		return false, err
	}
	return true, s.resume(t, e)
}

// isStill reports whether a file is the one that had its name. If not, it first reads the rest of that one.
func (s *fileSource) isStill(ctx context.Context, known *entry, t *tracked) (bool, error) {
	read, wasRotated := s.bookmarkOf(known).Read, known.Rotated
	if read.Size > 0 && read.matches(t.file) {
		return true, nil
	}
	found, err := s.chase(ctx, known)
	if err != nil {
		return false, err
	}
	if !wasRotated {
		if err := s.readUnseen(ctx, t.path, known, found); err != nil {
			return false, err
		}
	}
	if read.Size > 0 && found == nil {
		s.env.Logger.Warn("the file was truncated or replaced, and is read from its start", "file", t.name)
	}
	// A file of which nothing was read can be any.
	return found == nil && s.bookmarkOf(known).Read.Size == 0, nil
}

// readUnseen reads the logs that came and went under a path unseen, as while the host was stopped. They are
// those after the one before, which is now the file found, or has not been found.
func (s *fileSource) readUnseen(ctx context.Context, path string, before *entry, found *sibling) error {
	if numbered.MatchString(withoutGzip(path)) {
		return nil
	}
	since := time.Unix(0, before.Since)
	if found != nil {
		since = found.info.ModTime()
	}
	for _, other := range siblingsOf(path, before.Root) {
		isLog := s.Follow && isStamped(other.path, path) || found != nil && differInNumbers(other.path, found.path)
		if isLog && other.info.ModTime().After(since) {
			if err := s.visitRotated(ctx, other.path); err != nil {
				return err
			}
		}
	}
	return nil
}

// lastRotated returns the newest log that is known to have left a name.
func (s *fileSource) lastRotated(name string) (last *entry, found *sibling) {
	for _, e := range s.catalog.byRoot[rootOf(name)] {
		if e.Rotated && (last == nil || e.Since > last.Since) && s.isInPlace(e) {
			if info, err := os.Stat(s.path(e.Name)); err == nil {
				last, found = e, &sibling{s.path(e.Name), info}
			}
		}
	}
	return last, found
}

func (s *fileSource) visitRotated(ctx context.Context, path string) error {
	if err := s.visit(ctx, path); err != nil {
		return err
	}
	e := s.catalog.byName[s.name(path)]
	if e == nil || e.Rotated {
		return nil
	}
	e.Rotated = true
	return s.catalog.save(e)
}

// chase looks for a file that has left its name, beside that name, and reads the rest of it.
func (s *fileSource) chase(ctx context.Context, e *entry) (*sibling, error) {
	if e.open != nil {
		// Lines may have been added between its last reading and the rotation.
		if err := s.catchUp(ctx, e.open); err != nil {
			return nil, err
		}
	}
	// Newest first, as an older log may have started with the same lines.
	for _, other := range slices.Backward(siblingsOf(s.path(e.Name), e.Root)) {
		if e.open != nil && os.SameFile(e.open.info, other.info) {
			return &other, s.rename(e.open, other.path)
		}
		file, err := os.Open(other.path)
		if err != nil {
			continue
		}
		t := s.track(file, other.path, other.info)
		if owner := s.catalog.byName[t.name]; !s.isCopy(e, t) || owner != nil && owner.Root != e.Root && s.isInPlace(owner) {
			t.close()
			continue
		}
		if err := s.resume(t, e); err != nil {
			t.close()
			return nil, err
		}
		return &other, s.begin(ctx, t)
	}
	return nil, nil
}

// finishRotated starts a run with the logs that an earlier one saw rotated. They may have messages that it
// did not finish, under names that the pattern does not match.
func (s *fileSource) finishRotated(ctx context.Context) error {
	rotated := slices.Clone(s.catalog.unnamed)
	for _, e := range s.catalog.byName {
		if e.Rotated {
			rotated = append(rotated, e)
		}
	}
	slices.SortFunc(rotated, func(a, b *entry) int { return cmp.Compare(a.Since, b.Since) })
	for _, e := range rotated {
		var err error
		if s.isInPlace(e) {
			err = s.visit(ctx, s.path(e.Name))
		} else if found, chaseErr := s.chase(ctx, e); found == nil && chaseErr == nil {
			err = s.catalog.remove(e)
		} else {
			err = chaseErr
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// forgetLost drops the finished streams whose files have had time to turn up under another name.
func (s *fileSource) forgetLost(before time.Time) error {
	for _, e := range slices.Clone(s.catalog.unnamed) {
		finished, _ := s.intake.Progress(e.stream)
		if e.open == nil && e.lostAt.Before(before) && finished >= s.bookmarkOf(e).Position {
			if err := s.catalog.remove(e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *fileSource) bookmarkOf(e *entry) bookmark {
	switch {
	case e.open != nil:
		return bookmark{e.open.cursor, e.open.seen}
	case e.closed == nil:
		e.closed = new(bookmark)
		_, hint := s.intake.Progress(e.stream)
		if json.Unmarshal(hint, e.closed) != nil {
			*e.closed = bookmark{} // none of it is finished
		}
		if e.Copy != nil {
			e.closed.Read = *e.Copy
		}
	}
	return *e.closed
}

// isInPlace reports whether the entry's name still leads to what was read of it.
func (s *fileSource) isInPlace(e *entry) bool {
	return !e.Lost && s.bookmarkOf(e).Read.matchesFile(s.path(e.Name))
}

// isCopy reports whether a file holds what was read of the entry's.
func (s *fileSource) isCopy(e *entry, t *tracked) bool {
	var content io.ReaderAt = t.file
	if !isGzip(e.Name) {
		content = textOf(t.file)
	}
	return e.Name != t.name && s.bookmarkOf(e).Read.matchesCopy(content)
}

// resume has a file go on with the entry's stream.
func (s *fileSource) resume(t *tracked, e *entry) error {
	mark := s.bookmarkOf(e)
	if e.open != nil {
		s.drop(e.open)
	}
	t.entry, t.stream, t.format, t.cursor, t.seen, e.open = e, e.stream, cmp.Or(s.Format, e.Format), mark.cursor, mark.Read, t
	if e.Name == t.name && !e.Lost {
		return nil
	}
	if !t.seen.matches(t.file) {
		t.seen, _ = takeFingerprint(t.file, t.info.Size())
		e.Copy = new(t.seen)
	}
	return s.catalog.name(e, t.name)
}
