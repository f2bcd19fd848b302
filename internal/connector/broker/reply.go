package broker

import (
	"bytes"
	"encoding/base64"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/jsonscan"
	"github.com/pluglane/pluglane/plugs"
)

// OutcomeHeader tells a requester how its message ended.
const OutcomeHeader = "Pluglane-Outcome"

// Reply returns the one message that answers a request: its output, its outputs as NDJSON, why it failed,
// or else an empty body.
func Reply(result *connector.Result, correlationID string) *plugs.Message {
	reply := new(plugs.Message)
	switch failure := result.Failure; {
	case failure != nil:
		reason, _, _ := strings.Cut(failure.Err.Error(), "\n") // a trap's stack is not for callers
		body, _ := json.Marshal(struct {                       // text and a number always can be
			Error    string `json:"error"`
			Stage    string `json:"stage,omitzero"`
			Attempts int    `json:"attempts,omitzero"`
		}{reason, failure.Stage, failure.Attempts}, jsontext.AllowInvalidUTF8(true))
		reply.SetBody(body)
		reply.SetField(plugs.KindContentType, []byte("application/json"))
	case len(result.Replies) == 1:
		*reply = result.Replies[0]
	case len(result.Replies) > 1:
		var lines []byte
		for _, output := range result.Replies {
			lines = append(appendValue(lines, output), '\n')
		}
		reply.SetBody(lines)
		reply.SetField(plugs.KindContentType, []byte("application/x-ndjson"))
	}
	if correlationID != "" {
		reply.SetField(plugs.KindCorrelationID, []byte(correlationID))
	}
	reply.SetHeader(OutcomeHeader, []byte(result.Outcome.String()))
	return reply
}

// appendValue appends JSON on one line, text as a string, and other bytes in base64.
func appendValue(dst []byte, output plugs.Message) []byte {
	if output.Decode() == nil {
		return append(dst, jsonscan.OneLine(bytes.Clone(output.Body()))...)
	}
	if quoted, err := jsonscan.AppendQuoted(dst, output.Body()); err == nil {
		return quoted
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `{"base64":"`...), output.Body()), `"}`...)
}

// Unsendable returns the reply that stands in for one that the broker cannot carry.
func Unsendable(reply *plugs.Message, reason error) *plugs.Message {
	failure := &connector.Failure{Err: reason, Stage: "reply"}
	substitute := Reply(&connector.Result{Failure: failure}, string(reply.Field(plugs.KindCorrelationID)))
	outcome, _ := reply.Header(OutcomeHeader)
	substitute.SetHeader(OutcomeHeader, outcome)
	return substitute
}
