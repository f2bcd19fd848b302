package file

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"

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
		file, err := os.OpenFile(s.Path, os.O_WRONLY|os.O_APPEND, 0)
		return &pipeSink{lineSink{writer: file, blocks: true}, file}, err
	}
	sink := &fileSink{path: s.Path, name: relativeTo(env.Dir, s.Path), durable: env.Durable}
	if err := sink.open(); err != nil {
		return nil, err
	}
	sink.company = join(sink)
	return sink, nil
}

type pipeSink struct {
	lineSink
	file *os.File
}

func (s *pipeSink) Close() error { return s.file.Close() }

// A fileSink appends to a file, and never cuts it.
type fileSink struct {
	lineSink
	path, name string
	durable    bool
	file       *os.File
	company    *company
	synced     *fingerprint
	lineEnded  bool // the file is known to end where a line does, or where one of ours was cut off
}

func (s *fileSink) open() error {
	dir := filepath.Dir(s.path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(s.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if s.file != nil {
		_ = s.file.Close() // all that was confirmed has been synced
	}
	s.file, s.writer, s.lineEnded = file, file, false
	if !s.durable || runtime.GOOS == "windows" {
		return nil
	}
	// A new file is safe only once its folder is.
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func (s *fileSink) Close() error {
	s.company.leave(s)
	return s.file.Close()
}

func (s *fileSink) Send(ctx context.Context, outputs []connector.Output) error {
	if err := s.write(ctx, outputs); err != nil || !s.durable {
		return err
	}
	// After a failed sync nothing says what the file holds. A new run reads it to find out.
	return connector.Fatal(s.sync())
}

func (s *fileSink) write(ctx context.Context, outputs []connector.Output) error {
	if err := s.company.take(ctx, s); err != nil {
		return err
	}
	defer s.company.mu.Unlock()
	if len(s.buffer) == 0 {
		if err := s.followRotation(); err != nil {
			return err
		}
		if err := s.endLine(); err != nil {
			return err
		}
	}
	err := s.lineSink.Send(ctx, outputs)
	if err == nil {
		s.company.torn = nil
	} else if s.written > 0 {
		s.company.torn = s
	}
	return err
}

// followRotation opens the path again if the file was moved or removed, lest output go where nobody looks.
func (s *fileSink) followRotation() error {
	held, err := s.file.Stat()
	if err != nil {
		return err
	}
	if named, err := os.Stat(s.path); err == nil && os.SameFile(held, named) {
		return nil
	}
	return s.open()
}

// endLine keeps our first line apart from a last line that someone else left without its end.
func (s *fileSink) endLine() (err error) {
	if !s.lineEnded && !s.endsWithLine() {
		_, err = s.file.WriteString("\n")
	}
	s.lineEnded = err == nil
	return err
}

func (s *fileSink) endsWithLine() bool {
	size, err := s.file.Seek(0, io.SeekEnd)
	return err != nil || startsLine(s.file, size)
}

func startsLine(file io.ReaderAt, offset int64) bool {
	before := []byte{'\n'}
	_, _ = file.ReadAt(before, offset-1) // it fails at the start of the file
	return before[0] == '\n'
}
