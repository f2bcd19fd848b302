package file

import (
	"bytes"
	"errors"
	"io"
)

// nextDocument reads one record of the format json: an element of a top-level array, or a document.
//
// It only finds where the record ends, and leaves checking it to the same code as for a line. A decoder
// would have to give up on the whole file at the first bad or oversized element.
func (r *reading) nextDocument(last bool) error {
	if err := r.skipToDocument(); err != nil {
		if errors.Is(err, io.EOF) && r.InArray && last {
			return errors.New("the file ends within its array, so it may have been cut short")
		}
		return err
	}
	var end documentEnd
	var body []byte
	length, lines, cut := 0, 0, false
	r.record = r.record[:0]
	for !end.found {
		piece, err := r.buffered()
		if err != nil && (!errors.Is(err, io.EOF) || !last) {
			return err
		}
		body = piece[:end.scan(piece)]
		_, _ = r.text.Discard(len(body)) // it is buffered
		lines += bytes.Count(body, []byte("\n"))
		cut = err != nil
		end.found = end.found || cut
		if length += len(body); !end.found || len(r.record) > 0 {
			r.gather(body)
			body = r.record
		}
	}
	if lines == 0 && bytes.IndexByte(body, '\r') >= 0 {
		// Sinks know a body of several lines by its newlines.
		body = bytes.ReplaceAll(body, []byte("\r"), []byte("\n"))
	}
	r.add(body, length, r.Offset+int64(length), r.Line+1)
	if r.Offset, r.Line = r.Offset+int64(length), r.Line+lines; cut {
		r.cut = r.Offset
	}
	return nil
}

// buffered returns what has been read and not used, reading only if there is none.
func (r *reading) buffered() ([]byte, error) {
	if _, err := r.text.Peek(1); err != nil {
		return nil, err
	}
	return r.text.Peek(r.text.Buffered())
}

func (r *reading) skipToDocument() error {
	for {
		ahead, err := r.buffered()
		if err != nil {
			return err
		}
		if ahead[0] == byteOrderMark[0] {
			ahead, _ = r.text.Peek(len(byteOrderMark)) // the next read meets any error again
		}
		skip := 1
		switch c := ahead[0]; {
		case c == '\n':
			r.Line++
		case c == ' ', c == '\t', c == '\r', c == ',':
		case c == '[' && !r.InArray, c == ']' && r.InArray:
			r.InArray = !r.InArray
		case bytes.HasPrefix(ahead, byteOrderMark):
			skip = len(byteOrderMark)
		default:
			return nil
		}
		_, _ = r.text.Discard(skip) // it is buffered
		r.Offset += int64(skip)
	}
}

// A documentEnd follows brackets and strings through the pieces of one record.
type documentEnd struct {
	found, started    bool
	depth             int
	inString, escaped bool
}

// scan returns how many of the bytes belong to the record.
func (d *documentEnd) scan(piece []byte) int {
	for i, c := range piece {
		started := d.started
		d.started = true
		switch {
		case d.escaped:
			d.escaped = false
		case d.inString:
			// No string spans lines, so one that lacks its closing quote spoils no more than its record.
			d.escaped, d.inString = c == '\\', c != '"' && c != '\n'
			d.found = !d.inString && d.depth == 0
		case d.depth == 0 && started && bytes.IndexByte([]byte(" \t\r\n,[]{\""), c) >= 0:
			d.found = true
			return i
		case c == '"':
			d.inString = true
		case c == '{', c == '[':
			d.depth++
		case c == '}', c == ']':
			d.depth--
			d.found = d.depth <= 0
		}
		if d.found {
			return i + 1
		}
	}
	return len(piece)
}
