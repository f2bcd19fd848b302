package file

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/internal/csv"
	"github.com/pluglane/pluglane/internal/jsonscan"
	"github.com/pluglane/pluglane/internal/textfile"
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
	Column   int    `json:"column,omitzero"` // kept for the format json
}

// A recordReader turns one stream of bytes into batches. A record's position is the offset just after its last
// byte, so a line that was cut short and later completed counts as a new one.
type recordReader struct {
	intake       connector.Intake
	limits       *plugs.Limits
	name, format string
	options      csv.Options
	header       *csv.Header // of the formats csv and tsv; the entry's, if there is one
	stream       string
	gzipped      bool
	isPipe       bool   // what is read cannot be read again
	padded       bool   // see entry
	skip         uint64 // see entry
	// These two are set if a later run will go on with the stream. checkpoint is called before each batch is
	// submitted, and returns its hint.
	checkpoint func(start cursor, inputs []connector.Input) []byte
	checksum   *checksum
	template   plugs.Message

	cursor
	cut        int64 // the end of the last record that had no line end, and so may yet grow
	text       *bufio.Reader
	rows       *csv.Reader
	record     []byte // the start of one that spans reads
	unread     []byte // what comes before the rest of text, as it proved to be no part of the last record
	batch      *connector.Batch
	batchStart cursor
	unparsed   *unparsedLines // of the batch
	inArena    bool           // the text is the batch's already, so a body needs no copy
	// withheld says that the text ends with a whole record that may belong to a half-written one before it.
	// quiet says that the writer has had time to finish that one.
	withheld, quiet bool
}

const (
	readSize    = 128 << 10
	batchInputs = 1024
	// excerptSize is how much of a record over the size limit goes into its dead letter.
	excerptSize = 4 << 10
)

var texts = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, readSize) }}

func newRecordReader(intake connector.Intake, env connector.Env, name, format string, options csv.Options) *recordReader {
	r := &recordReader{intake: intake, limits: env.Limits, name: name, format: format, options: options, header: new(csv.Header)}
	r.template.SetField(plugs.KindSource, []byte(name))
	return r
}

// read submits the records of raw, which is at the cursor unless it is gzipped. Unless this is the last
// read of the stream, a record that is not complete is left for the next.
func (r *recordReader) read(ctx context.Context, raw io.Reader, last bool) (err error) {
	defer r.submit(ctx)
	// Whatever is ready is submitted before each read, which may block.
	raw, err = textOf(beforeRead{raw, func() error { r.submit(ctx); return nil }}, r.gzipped, r.Offset)
	if err == io.EOF { //nolint:errorlint // Readers return io.EOF itself.
		return nil
	} else if err != nil {
		return err
	}
	if r.checksum != nil {
		raw = io.TeeReader(raw, &checksumWriter{r.checksum, r.Offset})
	}
	r.text = texts.Get().(*bufio.Reader)
	r.text.Reset(raw)
	defer func() {
		// A read that was given up on may yet write to the buffer.
		if ctx.Err() == nil {
			r.text.Reset(nil)
			texts.Put(r.text)
		}
		r.text, r.rows, r.record, r.unread = nil, nil, nil, nil
	}()
	if r.Offset == 0 {
		if err := r.checkStart(); err != nil {
			return err
		}
	}
	r.withheld = false
	next := r.nextLines
	if r.format == formatJSON {
		next = r.nextDocument
	} else if csv.IsFormat(r.format) {
		next = r.nextRow
	}
	for err == nil {
		err = next(last)
		if r.batch != nil && (r.unparsed != nil || len(r.batch.Inputs) >= batchInputs || r.Offset-r.batchStart.Offset >= readSize) {
			// What was taken from a pipe cannot be read again, so a stop waits for the next read. Of packed
			// data that could be far off.
			r.submit(ctx)
			if err == nil && r.gzipped {
				err = ctx.Err()
			}
		}
	}
	if err == io.EOF { //nolint:errorlint // Readers return io.EOF itself.
		return nil
	}
	return err
}

var byteOrderMark = []byte(plugs.ByteOrderMark)

// longPadding is a number of NULs that no line of text starts with.
const longPadding = 4096

// checkStart refuses with one error what would otherwise make a dead letter of every line.
func (r *recordReader) checkStart() error {
	if _, err := r.text.Peek(1); err == io.EOF { //nolint:errorlint // Readers return io.EOF itself.
		return nil
	} else if err != nil {
		return err
	}
	start, _ := r.text.Peek(r.text.Buffered())
	r.padded = r.padded || textfile.LeadingNULs(start) >= longPadding
	return textfile.CheckStart(start, r.format == formatLines)
}

// add makes an input of a record, before the cursor moves past it. Of one that is too large, body is only the
// first part. interruption is the error of the read that ended it, if any.
func (r *recordReader) add(start int64, body []byte, size int, interruption error) {
	switch input := r.admit(start, body, size, interruption); {
	case input == nil:
	case r.inArena:
		input.Message.SetBody(slices.Clip(body))
	default:
		input.Message.SetBody(r.batch.Arena.Copy(body))
	}
}

// admit is the part of add that all formats share. It returns the input if that is still to be given its body.
func (r *recordReader) admit(start int64, body []byte, size int, interruption error) *connector.Input {
	end := start + int64(size)
	if uint64(end) < r.skip {
		r.Position = uint64(end) + 1
		return nil
	}
	if r.batch == nil {
		r.batch, r.batchStart = r.intake.NewBatch(), r.cursor
	}
	input := r.batch.Add()
	input.Message = r.template
	input.Message.UseArena(&r.batch.Arena)
	input.From, input.To, input.Line = r.Position, uint64(end)+1, r.Line+1
	r.Position = input.To
	switch taken := r.cut - start; {
	case size > int(r.limits.MessageSize):
		input.Fault, input.Truncated, body = r.limits.TooLarge(size), size > excerptSize, body[:min(len(body), excerptSize)]
	case interruption != nil && interruption != io.EOF: //nolint:errorlint // Readers return io.EOF itself.
		input.Fault, input.Truncated = fmt.Errorf("reading stopped in the middle of this record: %w", interruption), true
	case r.cut > 0 && r.cut < end && taken >= 0 && r.isRecord(body[:taken]):
		input.Fault = errors.New("the start of this record was handled when the file ended there, so it is not handled again")
	default:
		return input
	}
	input.Message.SetBody(r.batch.Arena.Copy(body))
	return nil
}

// isRecord reports whether a text would have been handled, had the file ended with it.
func (r *recordReader) isRecord(text []byte) bool {
	if r.rows != nil {
		return r.rows.Fits(text)
	}
	return r.format == formatLines || isJSON(text)
}

// gather keeps a piece of a record that spans reads. It has room for two records of the size limit, as a
// half-written one may be read together with the next.
func (r *recordReader) gather(piece []byte) {
	if len(r.record) <= max(2*int(r.limits.MessageSize), excerptSize)+len(byteOrderMark)+len("\r") {
		r.record = append(r.record, piece...)
	}
}

func (r *recordReader) submit(ctx context.Context) {
	batch, unparsed, format := r.batch, r.unparsed, r.format
	r.batch, r.unparsed = nil, nil
	if batch == nil {
		return
	}
	batch.Origin, batch.Stream, batch.Floor = r.name, r.stream, r.skip
	batch.Parse = func() {
		batch.Warm()
		if unparsed != nil {
			unparsed.parse()
		}
		for i := range batch.Inputs {
			if input := &batch.Inputs[i]; input.Fault == nil {
				input.Fault = interpret(format, &input.Message)
			}
		}
	}
	if r.checkpoint != nil {
		batch.Hint = r.checkpoint(r.batchStart, batch.Inputs)
	}
	_ = r.intake.Submit(ctx, batch) // the next read sees that ctx has ended
}
