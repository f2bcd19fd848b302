package file

import (
	"bytes"

	"github.com/pluglane/pluglane/plugs"
)

// One goroutine reads a file, so it only cuts most lines out in one piece. They become inputs in connector.Batch.Parse.

var newline = []byte{'\n'}

// leaveUnparsed moves the buffer's lines into the batch, up to the last that is sure to be a record. It reports
// whether there were any.
func (r *recordReader) leaveUnparsed() bool {
	text, _ := r.text.Peek(r.text.Buffered()) // it reads nothing
	lines := bytes.Count(text, newline)
	for most := batchInputs - sampledFirst; lines > most; lines = bytes.Count(text, newline) {
		text = text[:len(text)*most/lines]
	}
	text = wholeLines(text)
	record := bytes.TrimRight(text, whiteSpace+"\x00"+plugs.ByteOrderMark)
	before := wholeLines(record)
	if len(before) == 0 {
		return false
	}
	lines -= bytes.Count(text[len(before):], newline)
	r.batch.Unparsed.Records, r.batch.Unparsed.Bytes = lines, len(before)
	r.unparsed = &unparsedLines{recordReader: *r, lines: r.batch.Arena.Copy(before)}
	r.unparsed.inArena = true
	_, _ = r.text.Discard(len(before)) // they are in the buffer
	r.Offset, r.Line = r.Offset+int64(len(before)), r.Line+lines
	return true
}

func wholeLines(text []byte) []byte { return text[:bytes.LastIndexByte(text, '\n')+1] }

// unparsedLines belong before the last input of their batch. They have a copy of the reader as it was at their start.
type unparsedLines struct {
	recordReader
	lines []byte
}

func (u *unparsedLines) parse() {
	b := u.batch
	last := b.Inputs[len(b.Inputs)-1]
	b.Inputs = b.Inputs[:len(b.Inputs)-1]
	for line := range bytes.Lines(u.lines) {
		line = u.skipNULs(line)
		_ = u.addLine(line, len(line), lineEnding(line, 0), nil) // it refuses only a file's first record
	}
	last.From = u.Position
	b.Inputs = append(b.Inputs, last)
}
