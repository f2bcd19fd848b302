package file

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"
)

// chase looks for a file that has left its name, beside that name, and reads the rest of it.
func (s *fileSource) chase(ctx context.Context, e *entry) (*sibling, error) {
	if e.open != nil {
		// Lines may have been added between its last reading and the rotation.
		if err := s.catchUp(ctx, e.open); err != nil {
			return nil, err
		}
	}
	siblings := siblingsOf(s.path(e.Name), e.Root)
	if moved := slices.IndexFunc(siblings, func(other sibling) bool { return e.File.isAt(other.path) }); moved >= 0 {
		siblings = append(siblings, siblings[moved])
	}
	// The file itself and then the newest first, as an older log may have started with the same lines.
	for _, other := range slices.Backward(siblings) {
		if e.open != nil && os.SameFile(e.open.info, other.info) {
			return &other, s.rename(e.open, other.path)
		}
		if owner := s.catalog.byName[s.name(other.path)]; owner != nil && owner.Root != e.Root && s.isInPlace(owner) {
			continue
		}
		if found, err := s.goOnIn(ctx, other.path, e); found || err != nil {
			return &other, err
		}
	}
	return nil, nil
}

// goOnIn reads the rest of an entry's stream from a file, if that is a copy of it.
func (s *fileSource) goOnIn(ctx context.Context, path string, e *entry) (bool, error) {
	file, info, err := openFile(path)
	if err != nil {
		return false, nil //nolint:nilerr // A file that is gone, or that we may not read, is no copy.
	}
	t := s.track(file, path, info)
	isCopy, err := s.isCopy(ctx, t, e)
	if isCopy {
		err = s.resume(t, e)
	}
	if !isCopy || err != nil {
		t.close()
		return false, err
	}
	return true, s.begin(ctx, t)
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
				last, found = e, &sibling{path: s.path(e.Name), info: info}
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
			err = s.catalog.lose(e, time.Time{})
		} else {
			err = chaseErr
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// loseMissing gives up the files that have been gone for long, so that a spool folder's catalog stays bounded.
// Until then, one that comes back is not read again.
func (s *fileSource) loseMissing(now time.Time) error {
	const interval, patience = time.Hour, 30 * 24 * time.Hour
	if now.Sub(s.counted) < interval {
		return nil
	}
	s.counted = now
	for _, e := range s.catalog.byName {
		var err error
		_, absence := os.Lstat(s.path(e.Name))
		switch missing := errors.Is(absence, fs.ErrNotExist) && e.open == nil; {
		case missing && e.Missed == 0:
			e.Missed = now.Unix()
			err = s.catalog.save(e)
		case missing && now.Sub(time.Unix(e.Missed, 0)) > patience:
			err = s.catalog.lose(e, time.Time{})
		case !missing && e.Missed != 0:
			e.Missed = 0
			err = s.catalog.save(e)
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
		if e.open == nil && e.lostAt.Before(before) && finished >= s.cursorOf(e).Position {
			if err := s.catalog.remove(e); err != nil {
				return err
			}
			if err := s.intake.Forget(e.stream); err != nil {
				return err
			}
		}
	}
	return nil
}
