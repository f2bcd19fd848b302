package file

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
)

// A digest stands for all the text that was read of a file, unpacked. Its sums are CRC-32C, which runs at the
// speed of memory and goes on from a stored value.
type digest struct {
	Size int64  `json:"size"`
	Head uint32 `json:"head"` // of its start, which tells most other files from it at once
	Sum  uint32 `json:"sum"`
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (d *digest) Write(text []byte) (int, error) {
	if d.Size < fingerprintSpan {
		d.Head = crc32.Update(d.Head, castagnoli, text[:min(len(text), fingerprintSpan-int(d.Size))])
	}
	d.Sum, d.Size = crc32.Update(d.Sum, castagnoli, text), d.Size+int64(len(text))
	return len(text), nil
}

// startsAs reports whether a text with those first bytes has the digest's head.
func (d digest) startsAs(start []byte) bool {
	return crc32.Checksum(start[:min(int64(len(start)), d.Size)], castagnoli) == d.Head
}

// retake returns the digest of as much of a file's text, or of less if that starts otherwise or ends early.
func (d digest) retake(ctx context.Context, file *os.File) (now digest, err error) {
	text, err := textOf(beforeRead{from(file, 0), ctx.Err}, isGzip(file.Name()), 0)
	if err == nil {
		_, err = io.CopyN(&now, text, min(d.Size, fingerprintSpan))
	}
	if err == nil && now.Head == d.Head {
		_, err = io.CopyN(&now, text, d.Size-now.Size)
	}
	// Packing that is broken only ends the text, but a failure to read says nothing of it.
	if errors.As(err, new(*fs.PathError)) {
		return now, err
	}
	return now, ctx.Err()
}

// A digester extends a digest by what is new in a text that is read from an offset on.
type digester struct {
	*digest
	offset int64
}

func (d *digester) Write(text []byte) (int, error) {
	known := d.Size - d.offset
	if d.offset += int64(len(text)); known >= 0 && known < int64(len(text)) {
		_, _ = d.digest.Write(text[known:]) // it cannot fail
	}
	return len(text), nil
}
