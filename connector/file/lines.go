package file

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/pluglane/pluglane/internal/jsonscan"
	"github.com/pluglane/pluglane/internal/textfile"
)

// nextLines reads a line of the formats jsonl and lines. Once the batch has those that a sample takes, it goes on to
// the last record that the buffer holds.
func (r *recordReader) nextLines(last bool) error {
	before := r.Position
	err := r.nextLine(last)
	if err == nil && r.Position != before && r.batch != nil && len(r.batch.Inputs) == sampledFirst && r.leaveUnparsed() {
		return r.nextLine(last)
	}
	return err
}

func (r *recordReader) nextLine(last bool) error {
	line, err := r.text.ReadSlice('\n')
	if line = r.skipNULs(line); len(line) == 0 && errors.Is(err, bufio.ErrBufferFull) {
		return nil
	}
	length, ending := len(line), lineEnding(line, 0)
	if err == bufio.ErrBufferFull { //nolint:errorlint // It is returned as itself, and this is the hot path.
		r.record = r.record[:0]
		for errors.Is(err, bufio.ErrBufferFull) {
			r.gather(line)
			before := line[len(line)-1]
			line, err = r.text.ReadSlice('\n')
			length, ending = length+len(line), lineEnding(line, before)
		}
		r.gather(line)
		line = r.record
	}
	if err != nil && (length == 0 || !r.endsRecord(err, last)) {
		return err
	}
	return r.addLine(line, length, ending, err)
}

func (r *recordReader) skipNULs(line []byte) []byte {
	if len(line) == 0 || line[0] != 0 || r.format != formatJSONL && (!r.padded || r.Line > 0) {
		return line
	}
	nuls := textfile.LeadingNULs(line)
	r.Offset += int64(nuls)
	return line[nuls:]
}

// addLine moves the cursor past a line of that length, and makes an input of it unless it is blank. It returns the
// error of the read that ended the line, if it has none of its own.
func (r *recordReader) addLine(line []byte, length, ending int, err error) error {
	size := length - ending
	end := r.Offset + int64(size)
	line = line[:min(size, len(line))]
	// Files that were joined have a mark at the start of each, which no line of JSON could otherwise have.
	if (r.Offset == 0 || r.format == formatJSONL) && bytes.HasPrefix(line, byteOrderMark) {
		line, size = line[len(byteOrderMark):], size-len(byteOrderMark)
	}
	if r.format == formatLines || size > len(line) || len(jsonscan.Trim(line)) > 0 {
		if r.Position == 0 && r.format == formatJSONL {
			if endsInReturns(line) {
				return errors.New("the lines end in a carriage return alone; save the file with LF or CRLF")
			}
			line = bytes.Clone(line)
			if size == len(line) && r.isSpreadOut(line) {
				return errors.New(`the JSON is spread over several lines, but the format jsonl has one value on each; set format = "json"`)
			}
		}
		r.add(end-int64(size), line, size, err)
		if ending == 0 {
			r.cut = end
		}
	}
	r.Offset, r.Line = r.Offset+int64(length), r.Line+1
	return err
}

// endsRecord reports whether what was read before an error must be made a record, as it will not be read again.
func (r *recordReader) endsRecord(err error, last bool) bool {
	return r.isPipe || last && errors.Is(err, io.EOF)
}

// lineEnding returns how many of a line's last bytes are its end, given its last piece and the byte before.
func lineEnding(piece []byte, before byte) int {
	last := len(piece) - 1
	if last > 0 {
		before = piece[last-1]
	}
	switch {
	case last < 0 || piece[last] != '\n':
		return 0
	case before == '\r':
		return 2
	}
	return 1
}

// endsInReturns reports whether what was taken for one line is several records.
func endsInReturns(line []byte) bool {
	first, _, several := bytes.Cut(jsonscan.Trim(line), []byte("\r"))
	return several && isJSON(first)
}

// isSpreadOut reports whether the first record only makes sense together with the next line, unless that
// line looks like a record of its own.
func (r *recordReader) isSpreadOut(first []byte) bool {
	if _, err := jsonscan.Check(first, nil); !errors.Is(err, jsonscan.ErrTruncated) {
		return false
	}
	_, _ = r.text.Peek(1) // the next read meets any error again
	ahead, _ := r.text.Peek(r.text.Buffered())
	second, rest, _ := bytes.Cut(bytes.TrimLeft(ahead, "\r\n"), []byte("\n"))
	if isJSON(second) && second[0] == '{' && !bytes.HasPrefix(rest, []byte("]")) {
		return false
	}
	_, err := jsonscan.Check(bytes.Join([][]byte{first, second}, []byte("\n")), nil)
	return len(jsonscan.Trim(second)) > 0 && (err == nil || errors.Is(err, jsonscan.ErrTruncated))
}
