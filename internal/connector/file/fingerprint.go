package file

import (
	"bytes"
	"io"
	"os"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/gzip"
)

// A fingerprint tells whether a file still starts with the bytes that it had. It goes by content, as an inode
// is reused after a deletion and changes with each save of an editor.
type fingerprint struct {
	Size int64  `json:"size"`
	Head uint64 `json:"head"` // hash of the first of those bytes
	Tail uint64 `json:"tail"` // and of the last
}

const fingerprintSpan = 4096

// takeFingerprint returns that of a file's first size bytes, and whether it has that many.
func takeFingerprint(file io.ReaderAt, size int64) (fingerprint, bool) {
	span := make([]byte, min(size, fingerprintSpan))
	hashAt := func(offset int64) (uint64, bool) {
		n, _ := file.ReadAt(span, offset) // a short read says enough
		return xxhash.Sum64(span[:n]), n == len(span)
	}
	head, _ := hashAt(0)
	tail, whole := hashAt(size - int64(len(span)))
	return fingerprint{size, head, tail}, whole
}

func (f fingerprint) matches(file io.ReaderAt) bool {
	now, whole := takeFingerprint(file, f.Size)
	return f.Size == 0 || whole && now == f
}

// matchesCopy also takes a file that starts alike and ends early, as a log may grow after it was copied.
func (f fingerprint) matchesCopy(file io.ReaderAt) bool {
	// The end of a packed file is far off, so its start is looked at first.
	if start, _ := takeFingerprint(file, min(f.Size, fingerprintSpan)); f.Size == 0 || start.Head != f.Head {
		return false
	}
	now, whole := takeFingerprint(file, f.Size)
	return !whole || now == f
}

func (f fingerprint) matchesFile(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return f.matches(file)
}

func isGzip(name string) bool { return strings.HasSuffix(strings.ToLower(name), ".gz") }

// textOf returns what a file holds once it is unpacked.
func textOf(file *os.File) io.ReaderAt {
	if isGzip(file.Name()) {
		return unpacked{file}
	}
	return file
}

// unpacked reads from the start each time, which will do for a fingerprint.
type unpacked struct{ file io.ReaderAt }

func (u unpacked) ReadAt(buffer []byte, offset int64) (int, error) {
	text, err := gzip.NewReader(from(u.file, 0))
	if err == nil {
		_, err = io.CopyN(io.Discard, text, offset)
	}
	if err != nil {
		return 0, err
	}
	return io.ReadFull(text, buffer)
}

func from(file io.ReaderAt, offset int64) io.Reader { return io.NewSectionReader(file, offset, 1<<62) }

// startsLike reports whether a file could be a copy, perhaps unfinished, of the one at a path.
func startsLike(file *os.File, path string) bool {
	original, err := os.Open(path)
	if err != nil {
		return false
	}
	defer original.Close()
	start := func(file *os.File) []byte {
		span := make([]byte, fingerprintSpan)
		n, _ := textOf(file).ReadAt(span, 0) // a short read says enough
		return span[:n]
	}
	return bytes.HasPrefix(start(original), start(file))
}
