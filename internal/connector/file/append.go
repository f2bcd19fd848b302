package file

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/pluglane/pluglane/internal/connector"
)

type fileSinkSettings struct {
	Path string `toml:"path" required:"true" path:"true" doc:"The file to append to, a body on each line. It is created if need be, with its folder."`
}

func (s *fileSinkSettings) Validate() error {
	if isGzip(s.Path) {
		return errors.New("a file sink writes plain lines, which a name that ends in .gz would hide; write to stdout and pipe that through gzip")
	}
	return nil
}

func (s *fileSinkSettings) String() string { return "file " + shortPath(s.Path) }

func (s *fileSinkSettings) Open(env connector.Env) (connector.Sink, error) {
	if isPipe(s.Path) {
		return openPipeSink(s.Path, env.Durable)
	}
	sink := &fileSink{lineSink: lineSink{durable: env.Durable}, path: s.Path, name: relativeTo(env.Dir, s.Path), logger: env.Logger}
	info, err := sink.open()
	if err != nil {
		return nil, err
	}
	sink.company = join(s.Path, info.Size())
	if env.Durable {
		sink.company.expect(sink)
	}
	return sink, nil
}

// A fileSink appends to a file, and never cuts it.
type fileSink struct {
	lineSink
	path, name string
	logger     *slog.Logger
	file       *os.File
	company    *company
	keep       func(mark []byte) error
}

func (s *fileSink) open() (os.FileInfo, error) {
	dir := filepath.Dir(s.path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(s.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && s.durable {
		err = syncFolder(dir) // a new file is safe only once its folder is
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if s.file != nil {
		_ = s.file.Close() // all that was confirmed has been synced
	}
	s.file, s.writer = file, file
	return info, nil
}

func syncFolder(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func (s *fileSink) Close() error {
	s.company.forget(s)
	s.company.leave()
	return s.file.Close()
}

func (s *fileSink) Send(ctx context.Context, outputs []connector.Output) error {
	return s.failure(ctx, s.takeTurn(ctx, outputs))
}

func (s *fileSink) takeTurn(ctx context.Context, outputs []connector.Output) error {
	c := s.company
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.awaitTurn(ctx, s); err != nil {
		return err
	}
	if err := s.findEnd(); err != nil {
		return err
	}
	if err := s.claim(outputs, len(outputs)); err != nil {
		return err
	}
	// A file that was empty has no content to be found by if it is rotated.
	unprovable := c.foreign || c.end == 0
	written, err := s.writeLines(ctx, outputs)
	c.end += written
	return errors.Join(s.settle(outputs, err != nil || unprovable), err)
}

// findEnd makes the file ready for our next byte, and notes where that will go.
func (s *fileSink) findEnd() error {
	c := s.company
	info, err := s.followRotation()
	if err != nil {
		return err
	}
	same := os.SameFile(c.file, info)
	if !same || info.Size() != c.end {
		s.begun = 0
	}
	if same && info.Size() > c.end && s.durable && !c.foreign {
		c.foreign = true
		s.logger.Warn("another program appends to the file too, so a crash may repeat some lines", "file", s.name)
	}
	if c.file, c.end = info, info.Size(); s.begun > 0 || !s.isLeftInLine() {
		return nil
	}
	n, err := s.file.WriteString("\n")
	c.end += int64(n)
	return err
}

// followRotation opens the path again if the file was moved or removed, lest output go where nobody looks.
func (s *fileSink) followRotation() (os.FileInfo, error) {
	held, err := s.file.Stat()
	if err != nil {
		return nil, err
	}
	if named, err := os.Stat(s.path); err == nil && os.SameFile(held, named) {
		return held, nil
	}
	return s.open()
}

// isLeftInLine reports whether someone has left the file's last line without its end.
func (s *fileSink) isLeftInLine() bool {
	last := []byte{'\n'}
	if _, _ = s.file.ReadAt(last, s.company.end-1); last[0] == '\n' { // it fails if the file is empty
		return false
	}
	// A long write of another program's shows a page at a time.
	time.Sleep(10 * time.Millisecond)
	size, err := s.file.Seek(0, io.SeekEnd)
	return err != nil || size == s.company.end
}
