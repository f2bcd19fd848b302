package file

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/pluglane/pluglane/internal/connector"
)

type fileSinkSettings struct {
	Path string `toml:"path" required:"true" path:"true" doc:"The file to append to, a body on each line. It is created if need be, with its folder."`
}

func (s *fileSinkSettings) Validate() error {
	if strings.HasSuffix(strings.ToLower(s.Path), ".gz") {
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
	return sink, sink.open()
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

func (s *fileSink) Close() error { return s.file.Close() }

func (s *fileSink) Send(ctx context.Context, outputs []connector.Output) error {
	if len(s.buffer) == 0 {
		if err := s.followRotation(); err != nil {
			return err
		}
		if err := s.endLine(); err != nil {
			return err
		}
	}
	if err := s.lineSink.Send(ctx, outputs); err != nil || !s.durable {
		return err
	}
	// After a failed sync nothing says what the file holds. A new run reads it to find out.
	return connector.Fatal(s.file.Sync())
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
func (s *fileSink) endLine() error {
	if s.lineEnded {
		return nil
	}
	size, err := s.file.Seek(0, io.SeekEnd)
	last := []byte{'\n'}
	if err == nil && size > 0 {
		_, err = s.file.ReadAt(last, size-1)
	}
	if err == nil && last[0] != '\n' {
		_, err = s.file.WriteString("\n")
	}
	s.lineEnded = err == nil
	return err
}

// Mark is the file's size and name.
func (s *fileSink) Mark() ([]byte, error) {
	size, err := s.file.Seek(0, io.SeekEnd)
	return fmt.Appendf(nil, "%d %s", size, s.name), err
}

// Resume reads what was appended after the mark. Lines that are the next outputs were written before the
// crash, a last line that starts the next one is completed, and any other line is someone else's.
func (s *fileSink) Resume(mark []byte, outputs []connector.Output) error {
	size, name, _ := strings.Cut(string(mark), " ")
	offset, err := strconv.ParseInt(size, 10, 64)
	if err != nil || name != s.name {
		return nil //nolint:nilerr // The mark is another sink's, so this one has none of the outputs.
	}
	appended := bufio.NewReaderSize(io.NewSectionReader(s.file, offset, 1<<62), readSize)
	for i := 0; i < len(outputs); {
		if outputs[i].Done {
			i++
			continue
		}
		line, err := appended.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		body := outputs[i].Message.Body()
		if err == nil {
			outputs[i].Done = bytes.Equal(line[:len(line)-1], body)
			continue
		}
		if len(line) > 0 && bytes.HasPrefix(body, line) {
			s.buffer = append(append(s.buffer, body[len(line):]...), '\n')
			s.buffered, s.lineEnded = i+1, true
		}
		break
	}
	return nil
}
