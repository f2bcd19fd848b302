package file

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/jsonscan"
	"github.com/pluglane/pluglane/plugs"
)

const (
	formatJSONL = "jsonl"
	formatLines = "lines"
	formatJSON  = "json"
)

// interpret makes of a record what its format says.
func interpret(format string, message *plugs.Message) error {
	if format == formatLines {
		return nil
	}
	return message.Decode()
}

func isJSON(text []byte) bool {
	_, err := jsonscan.Check(text, nil)
	return err == nil
}

// A cursor is a place between two records, from which reading can go on.
type cursor struct {
	Offset   int64  `json:"offset"`   // in the text, which for gzip is not the file
	Line     int    `json:"line"`     // how many lines end before it
	Position uint64 `json:"position"` // the To of the input before it
	InArray  bool   `json:"in_array,omitzero"`
}

// A reading turns one stream of bytes into batches. A record's position is the offset of its last byte's
// successor, so a line that was cut short and later completed counts as a new one.
type reading struct {
	intake       connector.Intake
	limits       *plugs.Limits
	name, format string
	stream       string
	gzipped      bool
	// These two are set if a later run will go on with the stream. checkpoint is called before each batch is
	// submitted, and returns its hint.
	checkpoint func(start cursor) []byte
	digest     *digest
	template   plugs.Message

	cursor
	cut        int64 // the offset at which the end of the text last ended a record
	text       *bufio.Reader
	record     []byte // the start of one that spans reads
	batch      *connector.Batch
	batchStart cursor
}

const (
	readSize    = 128 << 10
	batchInputs = 1024
	// excerptSize is how much of a record over the size limit goes into its dead letter.
	excerptSize = 4 << 10
)

var texts = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, readSize) }}

func newReading(intake connector.Intake, env connector.Env, name, format string) *reading {
	r := &reading{intake: intake, limits: env.Limits, name: name, format: format}
	r.template.SetField(plugs.KindSource, []byte(name))
	return r
}

// read submits the records of raw, which is at the cursor unless it is gzipped. Unless this is the last
// reading of the stream, a record that is not complete is left for the next.
func (r *reading) read(ctx context.Context, raw io.Reader, last bool) (err error) {
	defer r.submit(ctx)
	// Whatever is ready is submitted before each read, which may block.
	raw, err = textOf(beforeRead{raw, func() error { r.submit(ctx); return nil }}, r.gzipped, r.Offset)
	if err == io.EOF { //nolint:errorlint // Readers return io.EOF itself.
		return nil
	} else if err != nil {
		return err
	}
	if r.digest != nil {
		raw = io.TeeReader(raw, &digester{r.digest, r.Offset})
	}
	r.text = texts.Get().(*bufio.Reader)
	r.text.Reset(raw)
	defer func() {
		// A read that was given up on may yet write to the buffer.
		if ctx.Err() == nil {
			r.text.Reset(nil)
			texts.Put(r.text)
		}
		r.text, r.record = nil, nil
	}()
	if r.Offset == 0 {
		if err := r.checkStart(); err != nil {
			return err
		}
	}
	next := r.nextLine
	if r.format == formatJSON {
		next = r.nextDocument
	}
	for err == nil {
		err = next(last)
		if r.batch != nil && (len(r.batch.Inputs) >= batchInputs || r.Offset-r.batchStart.Offset >= readSize) {
			// What was taken from a pipe cannot be read again, so a stop waits for the next read. Of packed
			// data that could be far off.
			if r.submit(ctx); err == nil && r.gzipped {
				err = ctx.Err()
			}
		}
	}
	if err == io.EOF { //nolint:errorlint // Readers return io.EOF itself.
		return nil
	}
	return err
}

var byteOrderMark = []byte("\xef\xbb\xbf")

// checkStart refuses with one error what would otherwise make a dead letter of every line.
func (r *reading) checkStart() error {
	if _, err := r.text.Peek(1); err == io.EOF { //nolint:errorlint // Readers return io.EOF itself.
		return nil
	} else if err != nil {
		return err
	}
	start, _ := r.text.Peek(min(r.text.Buffered(), 4))
	switch {
	case bytes.HasPrefix(start, []byte("\xff\xfe")), bytes.HasPrefix(start, []byte("\xfe\xff")),
		r.format != formatLines && len(start) == 4 && (start[0]|start[2] == 0) != (start[1]|start[3] == 0):
		return errors.New("the text is UTF-16 or UTF-32; save it as UTF-8")
	case bytes.HasPrefix(start, []byte("\x1f\x8b\x08")):
		return errors.New("the data is gzip; unpack it, or read it from a file whose name ends in .gz")
	}
	return nil
}

// add makes an input of a record of the given size, which ends at offset end and starts on that line. It is
// called before the cursor moves past the record. Of one that is too large, body is only the start.
func (r *reading) add(body []byte, size int, end int64, line int) {
	if r.batch == nil {
		r.batch, r.batchStart = r.intake.NewBatch(), r.cursor
	}
	input := r.batch.Add()
	input.Message = r.template
	input.Message.UseArena(&r.batch.Arena)
	input.From, input.To, input.Line = r.Position, uint64(end)+1, line
	r.Position = input.To
	if size > int(r.limits.MessageSize) {
		input.Fault, input.Truncated, body = r.limits.TooLarge(size), size > excerptSize, body[:min(len(body), excerptSize)]
	}
	input.Message.SetBody(r.batch.Arena.Copy(body))
	switch taken := r.cut - (end - int64(size)); {
	case input.Fault != nil:
	case r.cut > 0 && r.cut < end && taken >= 0 && (r.format == formatLines || isJSON(body[:taken])):
		input.Fault = errors.New("the start of this record was handled when the file ended there, so it is not handled again")
	default:
		input.Fault = interpret(r.format, &input.Message)
	}
}

// gather keeps a piece of a record that spans reads, as far as the size limit allows for it.
func (r *reading) gather(piece []byte) {
	if len(r.record) <= max(int(r.limits.MessageSize), excerptSize)+len(byteOrderMark)+len("\r") {
		r.record = append(r.record, piece...)
	}
}

func (r *reading) submit(ctx context.Context) {
	batch := r.batch
	if r.batch = nil; batch == nil {
		return
	}
	batch.Origin, batch.Stream = r.name, r.stream
	if r.checkpoint != nil {
		batch.Hint = r.checkpoint(r.batchStart)
	}
	_ = r.intake.Submit(ctx, batch) // the next read sees that ctx has ended
}
