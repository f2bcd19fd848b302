package http

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/plugs"
)

// An answer is a response, or what one line of a request is told. A line's body is a JSON object or empty.
type answer struct {
	line, status int
	outcome      string   // empty if no message had one
	header       []string // names and values by turns
	body         []byte
}

// A reply is the answers to one request.
type reply struct {
	isLines bool
	answers []answer
}

var jsonHeader = []string{"Content-Type", jsonType}

// A problem is the body of an answer that is not a success.
type problem struct {
	Error    string `json:"error"`
	Stage    string `json:"stage,omitzero"`
	Attempts int    `json:"attempts,omitzero"`
}

func (p problem) answer(status int) *answer {
	body, _ := json.Marshal(p, jsontext.AllowInvalidUTF8(true)) // text and a number always can be
	return &answer{status: status, header: jsonHeader, body: append(body, '\n')}
}

func refusal(status int, format string, args ...any) *answer {
	return problem{Error: fmt.Sprintf(format, args...)}.answer(status)
}

// with returns a copy with one more header.
func (a *answer) with(name, value string) *answer {
	extended := *a
	extended.header = append(slices.Clip(a.header), name, value)
	return &extended
}

// set replaces all but the line's number.
func (a *answer) set(to answer) {
	to.line = a.line
	*a = to
}

var failureStatus = [...]int{
	connector.Malformed: http.StatusBadRequest,
	connector.Rejected:  http.StatusUnprocessableEntity,
	connector.Exhausted: http.StatusInternalServerError,
}

func (q *request) answerTo(result *connector.Result) answer {
	a, outputs := answer{status: http.StatusOK}, result.Replies
	switch failure := result.Failure; {
	case failure != nil:
		reason := failure.Err.Error()
		if failure.Cause == connector.Exhausted {
			reason, _, _ = strings.Cut(reason, "\n") // a trap's stack is not for callers
		}
		a = *problem{reason, failure.Stage, failure.Attempts}.answer(failureStatus[failure.Cause])
	case len(outputs) == 0 || !q.setup.ReplyOutputs:
		a.status = http.StatusNoContent
	case q.isLines && q.overflows():
		a.body = q.omission()
	case q.isLines:
		const opening, closing = `{"outputs":[`, "]}"
		a.body = append(appendValues(append(q.memory.Take(len(opening)+sizeOf(outputs)+len(closing)), opening...), outputs, ','), closing...)
	case len(outputs) > 1:
		a.header = []string{"Content-Type", ndjsonType}
		a.body = append(appendValues(make([]byte, 0, sizeOf(outputs)), outputs, '\n'), '\n')
	default:
		a.body, a.header = outputs[0].Body(), make([]string, 0, 4)
		eachHeader(&outputs[0], q.isNews, func(name, value string) {
			if validHeader(name, value) {
				a.header = append(a.header, name, value)
			}
		})
	}
	a.outcome = result.Outcome.String()
	return a
}

// isNews reports whether a header of an output is other than what the caller sent.
func (q *request) isNews(name string, value []byte) bool {
	sent, found := q.whole.Header(name)
	return !found || !bytes.Equal(sent, value)
}

// overflows reports whether the lines of one request have brought as much output as may be held for it.
func (q *request) overflows() bool { return q.replyBytes >= int(q.setup.Buffer) }

func (q *request) omission() []byte {
	return fmt.Appendf(nil, `{"omitted":"the outputs of this request are more than %s (buffer)"}`, q.setup.Buffer)
}

func sizeOf(outputs []plugs.Message) (size int) {
	for i := range outputs {
		size += len(outputs[i].Body()) + 1
	}
	return size
}

func appendValues(dst []byte, outputs []plugs.Message, separator byte) []byte {
	for i := range outputs {
		if i > 0 {
			dst = append(dst, separator)
		}
		dst = appendValue(dst, &outputs[i])
	}
	return dst
}

func (a *answer) appendLine(dst []byte) []byte {
	dst = strconv.AppendInt(append(dst, `{"line":`...), int64(a.line), 10)
	dst = strconv.AppendInt(append(dst, `,"status":`...), int64(a.status), 10)
	if a.outcome != "" {
		dst = append(append(append(dst, `,"outcome":"`...), a.outcome...), '"')
	}
	if len(a.body) == 0 {
		return append(dst, "}\n"...)
	}
	return append(append(append(dst, ','), bytes.TrimSpace(a.body[1:])...), '\n')
}

// appendRecord appends the stored form: the line (4 bytes), the status (2), and then, each after its length,
// the outcome, the body, and the names and values of the headers.
func (a *answer) appendRecord(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(dst, uint32(a.line)), uint16(a.status))
	dst = plugs.AppendSized(plugs.AppendSized(dst, []byte(a.outcome)), a.body)
	for _, text := range a.header {
		dst = plugs.AppendSized(dst, []byte(text))
	}
	return dst
}

// read is the reverse of appendRecord. The body points into the record.
func (a *answer) read(record []byte) error {
	const numbers = 6
	if len(record) < numbers {
		return plugs.ErrBadRecord
	}
	outcome, rest := plugs.CutSized(record[numbers:])
	*a = answer{line: int(binary.BigEndian.Uint32(record)), status: int(binary.BigEndian.Uint16(record[4:])), outcome: string(outcome)}
	for a.body, rest = plugs.CutSized(rest); len(rest) > 0; {
		var text []byte
		text, rest = plugs.CutSized(rest)
		a.header = append(a.header, string(text))
	}
	if rest == nil || len(a.header)%2 != 0 || http.StatusText(a.status) == "" {
		return plugs.ErrBadRecord
	}
	return nil
}

// record returns the stored form: each answer after its length. Only the answer to a line has a number.
func (r *reply) record() (record []byte) {
	var one []byte
	for i := range r.answers {
		one = r.answers[i].appendRecord(one[:0])
		record = plugs.AppendSized(record, one)
	}
	return record
}

func (r *reply) read(record []byte) error {
	for more := true; more; more = len(record) > 0 {
		var a answer
		one, rest := plugs.CutSized(record)
		if err := a.read(one); err != nil {
			return err
		}
		r.answers, r.isLines, record = append(r.answers, a), a.line > 0, rest
	}
	return nil
}
