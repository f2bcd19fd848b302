package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pluglane/pluglane/internal/connector"
)

const (
	pollInterval = 100 * time.Millisecond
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
}

func (s *fileSource) Close() error { return nil }

func (s *fileSource) Run(ctx context.Context, intake connector.Intake) error {
	defer func() {
		for _, t := range s.open {
			t.close()
		}
	}()
	s.intake = intake
	intake.Ready(true)
	err := s.catalog.load(s.env)
	for err == nil {
		if err = s.poll(ctx); !s.Follow {
			break
		}
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(pollInterval):
		}
	}
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return connector.Fatal(err)
}

// poll reads whatever is new: first in the files that are open, whatever they are called by now.
func (s *fileSource) poll(ctx context.Context) error {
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
		if err := s.adopt(ctx, path); err != nil && (!s.Follow || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
	}
	return nil
}

func (s *fileSource) name(path string) string { return relativeTo(s.env.Dir, path) }

func (s *fileSource) formatOf(path string) string {
	if s.Format == "" && strings.HasSuffix(strings.TrimSuffix(strings.ToLower(path), ".gz"), ".json") {
		return formatJSON
	}
	return cmp.Or(s.Format, formatJSONL)
}

// adopt starts on the file at a path, unless it is open already.
func (s *fileSource) adopt(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if err != nil || s.isOpen(path, info) {
		return err
	}
	file, err := interruptibly(ctx, func() (*os.File, error) { return os.Open(path) })
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		defer file.Close()
		return readPipe(ctx, s.intake, s.env, s.name(path), s.formatOf(path), file)
	}
	t := s.track(file, path, info)
	if err := s.identify(ctx, t); err != nil {
		t.close()
		return err
	}
	s.open = append(s.open, t)
	return s.catchUp(ctx, t)
}

// isOpen reports whether a file that the pattern matches is being followed, and notes its name if so.
func (s *fileSource) isOpen(path string, info os.FileInfo) bool {
	at := slices.IndexFunc(s.open, func(t *tracked) bool { return os.SameFile(t.info, info) })
	if at >= 0 {
		s.open[at].path = path
	}
	return at >= 0
}

// catchUp reads a file to its present end, and closes it if no more is to come.
func (s *fileSource) catchUp(ctx context.Context, t *tracked) error {
	last := !s.Follow || !t.isAtItsPath() && time.Since(t.grew) > rotationGrace
	err := t.readOn(ctx, last)
	if errors.Is(err, errReplaced) {
		// It is adopted afresh, which also looks for a copy that holds the rest of what it was.
		err, last = nil, true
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
		t.entry.open, t.entry.closed = nil, &bookmark{t.cursor, t.seen}
	}
	t.close()
	s.open = slices.DeleteFunc(s.open, func(other *tracked) bool { return other == t })
}
