package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pluglane/pluglane/internal/connector"
)

const (
	pollInterval = 100 * time.Millisecond
	// pollPerFile stretches the interval, so that watching thousands of files takes little of a core.
	pollPerFile = 100 * time.Microsecond
	// mostOpen files are held open, which lets them be read to their ends after they are moved or deleted.
	mostOpen = 128
	// rotationGrace is how long a rotated file is still watched, as its writer may not have reopened yet.
	rotationGrace = 5 * time.Second
)

func (s *fileSourceSettings) Open(env connector.Env) (connector.Source, error) {
	paths, err := s.matches()
	switch {
	case err != nil:
		return nil, err
	case len(paths) == 0 && !s.Follow:
		return nil, fmt.Errorf("there is no file %s", shortPath(s.Path))
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil {
			return nil, err
		} else if info.IsDir() {
			return nil, fmt.Errorf("%s is a folder; name the files in it, as in %s", shortPath(path), filepath.Join(shortPath(path), "*.jsonl"))
		}
	}
	return &fileSource{fileSourceSettings: s, env: env}, nil
}

// A fileSource reads files one at a time, so that a key's order holds across them.
type fileSource struct {
	*fileSourceSettings
	env     connector.Env
	intake  connector.Intake
	catalog catalog
	open    []*tracked // oldest first
	// idle has the files that are followed but not open, as they were when they were read to their ends.
	idle map[string]os.FileInfo
}

func (s *fileSource) Close() error { return nil }

func (s *fileSource) Run(ctx context.Context, intake connector.Intake) error {
	defer func() {
		for _, t := range s.open {
			t.close()
		}
	}()
	s.intake, s.idle = intake, map[string]os.FileInfo{}
	intake.Ready(true)
	err := s.catalog.load(s.env.Space)
	if err == nil {
		err = s.finishRotated(ctx)
	}
	for err == nil {
		if err = s.poll(ctx); err != nil || !s.Follow {
			break
		}
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(max(pollInterval, time.Duration(len(s.idle))*pollPerFile)):
		}
	}
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return connector.Fatal(err)
}

// poll reads whatever is new: first in the files that are open, whatever they are called by now.
func (s *fileSource) poll(ctx context.Context) error {
	began := time.Now()
	for _, t := range slices.Clone(s.open) {
		if err := s.catchUp(ctx, t); err != nil {
			return err
		}
	}
	paths, err := s.matches()
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := s.visit(ctx, path); err != nil && (!s.Follow || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
	}
	if len(s.idle) > 2*len(paths) {
		maps.DeleteFunc(s.idle, func(path string, _ os.FileInfo) bool { _, err := os.Stat(path); return err != nil })
	}
	return s.forgetLost(began.Add(-rotationGrace))
}

func (s *fileSource) name(path string) string { return relativeTo(s.env.Dir, path) }

func (s *fileSource) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.env.Dir, name)
}

func (s *fileSource) formatOf(path string) string {
	name := numbered.ReplaceAllString(withoutGzip(path), "$1")
	if s.Format == "" && strings.EqualFold(filepath.Ext(name), ".json") {
		return formatJSON
	}
	return cmp.Or(s.Format, formatJSONL)
}

// visit reads what is new in the file at a path, unless it is open already.
func (s *fileSource) visit(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if err != nil || isUnchanged(s.idle[path], info) {
		return err
	}
	if t := s.openAs(info); t != nil {
		// A file that is still at its path is here under a second name, by a link.
		if t.path == path || t.isAtItsPath() {
			return nil
		}
		return s.rename(t, path)
	}
	file, err := interruptibly(ctx, func() (*os.File, error) { return os.Open(path) })
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		defer file.Close()
		return readPipe(ctx, s.intake, s.env, s.name(path), s.formatOf(path), file)
	}
	// The path may have passed to another file in between.
	if info, err = file.Stat(); err != nil {
		return errors.Join(err, file.Close())
	}
	t := s.track(file, path, info)
	if ready, err := s.identify(ctx, t); err != nil || !ready {
		t.close()
		return err
	}
	return s.begin(ctx, t)
}

func (s *fileSource) openAs(info os.FileInfo) *tracked {
	for _, t := range s.open {
		if os.SameFile(t.info, info) {
			return t
		}
	}
	return nil
}

func (s *fileSource) rename(t *tracked, path string) error {
	t.path, t.name = path, s.name(path)
	return s.catalog.name(t.entry, t.name)
}

// begin reads a file that has been identified. To make room it closes the one that has been still the longest.
func (s *fileSource) begin(ctx context.Context, t *tracked) error {
	if len(s.open) >= mostOpen {
		s.drop(slices.MinFunc(s.open, func(a, b *tracked) int { return a.grew.Compare(b.grew) }))
	}
	s.open = append(s.open, t)
	if t.gzipped && t.entry != nil && t.entry.End.Size == t.info.Size() {
		if finished, _ := s.intake.Progress(t.stream); finished >= t.entry.End.Position {
			t.caught = t.info
			s.drop(t)
			return nil
		}
	}
	return s.catchUp(ctx, t)
}

// catchUp reads a file to its present end, and closes it if no more is to come.
func (s *fileSource) catchUp(ctx context.Context, t *tracked) error {
	last := !s.Follow || time.Since(t.grew) > rotationGrace && (t.entry.Rotated || !t.isAtItsPath())
	err := t.readOn(ctx, last)
	if t.unpacked && t.entry != nil {
		t.entry.End, last = packedEnd{t.raw, t.Position}, true
		err = s.catalog.save(t.entry)
	}
	if errors.Is(err, errReplaced) {
		// It is visited afresh, which also looks for a copy that holds the rest of what it was.
		err, last, t.caught = nil, true, nil
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the packed data ends early, so the file may have been cut short")
	}
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%s: %w", t.where(), err)
	}
	if last {
		s.drop(t)
	}
	return cmp.Or(ctx.Err(), err)
}

func (s *fileSource) drop(t *tracked) {
	if t.entry != nil {
		t.entry.open, t.entry.closed, s.idle[t.path] = nil, &bookmark{t.cursor, t.seen}, t.caught
	}
	t.close()
	s.open = slices.DeleteFunc(s.open, func(other *tracked) bool { return other == t })
}
