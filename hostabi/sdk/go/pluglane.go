//go:build wasip1

// Package pluglane is for writing Pluglane plugs in Go.
//
//	//go:wasmexport handle
//	func Handle() int32 { return pluglane.Run(count) }
//
//	func count() (pluglane.Verdict, error) {
//		seen, err := pluglane.Add("state.seen", 1)
//		if err != nil {
//			return pluglane.Reject, err
//		}
//		pluglane.SetInt("json.seen", seen)
//		return pluglane.Pass, nil
//	}
//
//	func main() {}
//
// A selector names a part of the message or of its key's state: body, body.a.b (a JSON member as text),
// json.a.b (as raw JSON), header.NAME, message_id, state.NAME, config.NAME, key. One that the host does
// not know fails the message. Reading members by selector is far faster than encoding/json.
package pluglane

// A Verdict is what a plug decides about a message.
type Verdict int32

// The verdicts.
const (
	Pass   Verdict = iota // send the message on
	Drop                  // end it here; emitted messages still go on, and changes to state are kept
	Retry                 // undo the attempt and, if attempts remain, try again later
	Reject                // undo the attempt and fail the message
)

// Run calls a handler for the current message, and is the whole body of an exported function. An error
// is the reason for a Retry, and with any other verdict it rejects the message.
func Run(handler func() (Verdict, error)) int32 {
	scratch = scratch[:0]
	defer reportPanic()
	verdict, err := handler()
	if err != nil {
		SetText("error", err.Error())
		if verdict != Retry {
			verdict = Reject
		}
	}
	return int32(verdict)
}

// reportPanic does without fmt, which would add a quarter to every module. A value of another type
// still reaches the host, as the runtime prints it to stderr.
func reportPanic() {
	reason := recover()
	switch reason := reason.(type) {
	case nil:
		return
	case string:
		SetText("error", "panic: "+reason)
	case error:
		SetText("error", "panic: "+reason.Error())
	}
	panic(reason)
}

// Emit sends on a copy of the message as it stands now.
func Emit() { hostEmit() }

// A Level is how much a line of the log matters.
type Level int32

// The levels.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Log writes a line to the host's log.
func Log(level Level, text string) { hostLog(int32(level), text) }
