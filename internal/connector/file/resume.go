package file

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/pluglane/pluglane/internal/connector"
)

// Mark is the fingerprint of what is synced, and the file's name.
func (s *fileSink) Mark() ([]byte, error) {
	s.company.mu.Lock()
	s.company.arrive(s)
	s.company.mu.Unlock()
	if s.synced == nil {
		if err := s.sync(); err != nil {
			return nil, err
		}
	}
	return fmt.Appendf(nil, "%d %x %x %s", s.synced.Size, s.synced.Head, s.synced.Tail, s.name), nil
}

// sync notes first how much it is about to make safe, as others may go on appending.
func (s *fileSink) sync() error {
	size, err := s.file.Seek(0, io.SeekEnd)
	synced, _ := takeFingerprint(s.file, size)
	s.synced = &synced
	return cmp.Or(err, s.file.Sync())
}

// Resume reads what was appended after the mark. Lines that are the next outputs were written before the
// crash, a last line that starts the next one is completed, and any other line is someone else's.
func (s *fileSink) Resume(mark []byte, outputs []connector.Output) error {
	s.company.mu.Lock()
	defer s.company.mu.Unlock()
	defer s.company.arrive(s)
	var written fingerprint
	_, err := fmt.Sscanf(string(mark), "%d %x %x", &written.Size, &written.Head, &written.Tail)
	if parts := strings.SplitN(string(mark), " ", 4); err != nil || parts[len(parts)-1] != s.name {
		return nil //nolint:nilerr // The mark is another sink's, so this one has none of the outputs.
	}
	offset := written.Size
	if !written.matches(s.file) {
		rotated := s.findRotated(written)
		if rotated == nil {
			// Nothing says which lines are ours. To repeat some is better than to lose any.
			return nil
		}
		defer rotated.Close()
		if _, _, err := recognise(textOf(rotated), offset, outputs); err != nil {
			return err
		}
		offset = 0
	}
	next, begun, err := recognise(s.file, offset, outputs)
	if begun > 0 {
		_, err = s.file.Write(slices.Concat(outputs[next].Message.Body()[begun:], []byte("\n")))
		outputs[next].Done = err == nil
	}
	return err
}

func (s *fileSink) findRotated(written fingerprint) *os.File {
	for _, other := range siblingsOf(s.path, rootOf(s.path)) {
		if file, err := os.Open(other.path); err == nil && written.matches(textOf(file)) {
			return file
		} else if err == nil {
			file.Close()
		}
	}
	return nil
}

// recognise marks as Done the outputs that a file has from an offset on. If it ends within the next one, begun
// is how much of that it has.
func recognise(file io.ReaderAt, offset int64, outputs []connector.Output) (next, begun int, err error) {
	appended := bufio.NewReaderSize(from(file, offset), readSize)
	for foreign := !startsLine(file, offset); next < len(outputs); {
		if outputs[next].Done {
			next++
			continue
		}
		line, err := appended.ReadBytes('\n')
		switch body := outputs[next].Message.Body(); {
		case err == nil:
			outputs[next].Done, foreign = !foreign && bytes.Equal(line[:len(line)-1], body), false
		case !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
			return next, 0, err
		case !foreign && bytes.HasPrefix(body, line):
			return next, len(line), nil
		default:
			return next, 0, nil
		}
	}
	return next, 0, nil
}
