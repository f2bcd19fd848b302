// Package file reads and writes files and the standard streams.
package file

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/pluglane/pluglane/internal/connector"
)

// The kinds of this package.
var (
	File = connector.Kind{
		Name: "file", Doc: "Files, with a message on each line or in each JSON document.",
		Source: func() connector.SourceSettings { return new(fileSourceSettings) },
		Sink:   func() connector.SinkSettings { return new(fileSinkSettings) },
	}
	Stdin = connector.Kind{
		Name: "stdin", Doc: "Standard input.",
		Source: func() connector.SourceSettings { return new(stdinSettings) },
	}
	Stdout = connector.Kind{
		Name: "stdout", Doc: "Standard output, a body on each line.",
		Sink: func() connector.SinkSettings { return new(stdoutSettings) },
	}
	Stderr = connector.Kind{
		Name: "stderr", Doc: "Standard error, a body on each line.",
		Sink: func() connector.SinkSettings { return new(stderrSettings) },
	}
	Discard = connector.Kind{
		Name: "discard", Doc: "Nowhere: for a route that only keeps state or calls out.",
		Sink: func() connector.SinkSettings { return new(discard) },
	}
)

const (
	formatJSONL = "jsonl"
	formatLines = "lines"
	formatJSON  = "json"
)

type fileSourceSettings struct {
	Path   string `toml:"path" required:"true" path:"true" doc:"A file, or a pattern with *, ** and ?. Matches are read in the order of their names, rotated logs oldest first, and those that end in .gz are unpacked."`
	Format string `toml:"format" enum:"jsonl,lines,json" doc:"jsonl: a JSON value on each line. lines: any bytes. json: an array, or documents one after another. By default json for a .json file, and else jsonl."`
	Follow bool   `toml:"follow" doc:"Keep reading as files grow, appear and are rotated. This makes the run durable."`
}

func (s *fileSourceSettings) Validate() error {
	if _, err := s.matches(); errors.Is(err, doublestar.ErrBadPattern) {
		return errors.New(`the path is not a valid pattern; close each [ and {, or put \ before it`)
	}
	return nil
}

func (s *fileSourceSettings) String() string { return "file " + shortPath(s.Path) }

func (s *fileSourceSettings) Traits() connector.Traits {
	return connector.Traits{Finite: !s.Follow, Redelivers: !isPipe(s.Path), Unfeedable: true}
}

// matches lists the files to read. A name that exists is taken as it is, though it may look like a pattern.
func (s *fileSourceSettings) matches() ([]string, error) {
	if _, err := os.Lstat(s.Path); err == nil {
		return []string{s.Path}, nil
	}
	dir, pattern := s.split()
	names, err := doublestar.Glob(os.DirFS(dir), pattern, doublestar.WithFilesOnly(), doublestar.WithNoHidden(), doublestar.WithFailOnIOErrors())
	for i := range names {
		names[i] = filepath.Join(dir, names[i])
	}
	sortOldestFirst(names)
	return names, err
}

// split parts the path into the longest folder that exists, whose name is no pattern, and the rest.
func (s *fileSourceSettings) split() (dir, pattern string) {
	for dir = filepath.Dir(s.Path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir); err == nil {
			break
		}
	}
	return dir, filepath.ToSlash(strings.TrimLeft(s.Path[len(dir):], `/\`))
}

func (s *fileSourceSettings) FedBy(sink connector.SinkSettings) bool {
	if file, ok := sink.(*fileSinkSettings); ok {
		dir, pattern := s.split()
		name, err := filepath.Rel(resolve(dir), filepath.Join(resolve(filepath.Dir(file.Path)), filepath.Base(file.Path)))
		if file.Path == s.Path || err == nil && filepath.IsLocal(name) && doublestar.MatchUnvalidated(pattern, filepath.ToSlash(name)) {
			return true
		}
	}
	paths, _ := s.matches() // a fault is reported when the source is opened
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && writesTo(sink, info) {
			return true
		}
	}
	return false
}

type stdinSettings struct {
	Format string `toml:"format" enum:"jsonl,lines,json" default:"jsonl" doc:"As for a file."`
}

func (*stdinSettings) String() string { return "stdin" }

func (*stdinSettings) Traits() connector.Traits {
	return connector.Traits{Finite: true, Unfeedable: true, Sole: "stdin"}
}

func (*stdinSettings) FedBy(sink connector.SinkSettings) bool {
	info, err := os.Stdin.Stat()
	return err == nil && writesTo(sink, info)
}

// writesTo reports whether a sink writes to that regular file, under any name or through a redirection.
func writesTo(sink connector.SinkSettings, file os.FileInfo) bool {
	var written os.FileInfo
	var err error
	switch sink := sink.(type) {
	case *fileSinkSettings:
		written, err = os.Stat(sink.Path)
	case *stdoutSettings:
		written, err = os.Stdout.Stat()
	case *stderrSettings:
		written, err = os.Stderr.Stat()
	}
	return err == nil && file.Mode().IsRegular() && os.SameFile(file, written)
}

func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

func isPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// shortPath is a path as the user would type it from here.
func shortPath(path string) string {
	if here, err := os.Getwd(); err == nil {
		return relativeTo(here, path)
	}
	return path
}

func relativeTo(dir, path string) string {
	if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(relative) {
		return filepath.ToSlash(relative)
	}
	return path
}
