package file

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/go-json-experiment/json"
)

// A bookmark is where to go on with a file, and how to know that it is that file. It is a batch's hint.
type bookmark struct {
	cursor
	Read fingerprint `json:"read"`
}

// A tracked file is one that is open.
type tracked struct {
	*reading
	file  *os.File
	path  string
	info  os.FileInfo
	entry *entry
	seen  fingerprint
	grew  time.Time

	follows  bool
	unpacked bool        // to its end, by the last reading
	caught   os.FileInfo // as it was when it was last read to its end
	raw      int64       // the offset in the file
	ctx      context.Context
}

var errReplaced = errors.New("the file was truncated or replaced")

func (s *fileSource) track(file *os.File, path string, info os.FileInfo) *tracked {
	t := &tracked{
		reading: newReading(s.intake, s.env, s.name(path), s.formatOf(path)),
		file:    file, path: path, info: info, follows: s.Follow, grew: time.Now(),
	}
	t.gzipped = isGzip(path)
	if s.env.Durable {
		t.hint = func(start cursor) []byte {
			hint, _ := json.Marshal(bookmark{start, t.seen}) // only numbers
			return hint
		}
	}
	return t
}

// readOn reads from the cursor to the file's present end.
func (t *tracked) readOn(ctx context.Context, last bool) error {
	info, err := t.file.Stat()
	if err != nil {
		return err
	}
	if !last && isUnchanged(t.caught, info) {
		return nil
	}
	if t.ctx, t.raw = ctx, t.Offset; t.gzipped {
		t.raw = 0
	}
	t.caught = info
	// Only a packed file that is complete comes to a proper end.
	err = t.read(ctx, t, last || t.gzipped)
	if t.unpacked = t.gzipped && err == nil && t.raw > 0; !last && t.gzipped && errors.Is(err, io.ErrUnexpectedEOF) {
		return nil // it is still being written
	}
	return err
}

// Read reads on, and keeps the fingerprint up to date.
func (t *tracked) Read(buffer []byte) (int, error) {
	if err := t.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := t.file.ReadAt(buffer, t.raw)
	if t.hint != nil {
		seen, whole := takeFingerprint(t.file, max(t.raw+int64(n), t.seen.Size))
		// Checked last, so that neither the bytes nor the new fingerprint can be those of other content.
		if t.follows && (!whole || !t.seen.matches(t.file)) {
			return 0, errReplaced
		}
		if seen.Size > t.seen.Size {
			t.seen, t.grew = seen, time.Now()
		}
	}
	if t.raw += int64(n); n > 0 {
		return n, nil
	}
	return 0, err
}

func isUnchanged(was, is os.FileInfo) bool {
	return was != nil && os.SameFile(was, is) && was.Size() == is.Size() && was.ModTime().Equal(is.ModTime())
}

func (t *tracked) isAtItsPath() bool {
	info, err := os.Stat(t.path)
	return err == nil && os.SameFile(info, t.info)
}

func (t *tracked) close() { _ = t.file.Close() } // it was only read
