package cases

import (
	"bytes"
	"context"
	"fmt"
	"mime"
	"strings"

	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/jsonscan"
	"github.com/pluglane/pluglane/plugs"
)

// origin marks the dead letters of a case's inputs.
const origin = "test input"

// A source stands in for that of the route under test. It is its own settings, and its inputs' receipt.
type source struct {
	declared *declaredSource // nil if only other routes feed the route
	replies  *sink           // if the route's outputs go to nobody but the sender
	inputs   chan *Input
	results  chan result
}

type result struct {
	outcome plugs.Outcome
	reason  string
}

func newSource(route *config.Route, outputs *recorder) *source {
	s := &source{inputs: make(chan *Input, 1), results: make(chan result, 1)}
	if route.From != nil {
		s.declared = route.From.Settings.(*declaredSource)
	}
	if route.To == nil && route.Traits().Replies {
		s.replies = &sink{recorder: outputs, route: route.Name}
	}
	return s
}

func (*source) String() string                                 { return origin }
func (*source) FedBy(connector.SinkSettings) bool              { return false }
func (s *source) Open(connector.Env) (connector.Source, error) { return s, nil }
func (*source) Close() error                                   { return nil }

func (s *source) Traits() connector.Traits {
	return connector.Traits{Replies: s.replies != nil, Redelivers: true}
}

func (s *source) Run(ctx context.Context, intake connector.Intake) error {
	for position := uint64(0); ; position++ {
		select {
		case <-ctx.Done():
			return nil
		case written := <-s.inputs:
			batch := intake.NewBatch()
			// Positions make the ids that the engine derives the same each time.
			batch.Origin, batch.Stream, batch.Receipt, batch.WantsReplies = origin, origin, s, s.replies != nil
			input := batch.Add()
			input.From, input.To = position, position+1
			written.fill(&input.Message)
			input.Fault = s.decode(&input.Message)
			_ = intake.Submit(ctx, batch) // the loop sees that ctx has ended
		}
	}
}

// decode has the body count as JSON if it would when it came from the real source.
func (s *source) decode(message *plugs.Message) error {
	switch {
	case s.declared == nil:
		_ = message.Decode() // another route can send JSON or not
	case s.declared.byLine() && s.declared.format != "lines":
		return message.Decode()
	case s.declared.kind == "http":
		return decodePost(message)
	}
	return nil
}

// decodePost reads the headers that the http source makes fields of, and keeps the bytes of a JSON body, as
// they may be signed.
func decodePost(message *plugs.Message) error {
	for header, field := range map[string]plugs.Kind{
		"Idempotency-Key": plugs.KindMessageID, "Content-Type": plugs.KindContentType, "Content-Encoding": plugs.KindContentEncoding,
	} {
		if value, found := message.Header(header); found {
			message.SetField(field, value)
			_ = message.Delete(plugs.MustSelector("header." + header)) // only members can fail
		}
	}
	body := message.Body()
	media, _, _ := mime.ParseMediaType(string(message.Field(plugs.KindContentType)))
	labelled := media == "application/json" || strings.HasSuffix(media, "+json")
	looksSo := media == "" && bytes.IndexAny(jsonscan.Trim(body), "{[") == 0
	if len(body) == 0 || len(message.Field(plugs.KindContentEncoding)) > 0 || !labelled && !looksSo {
		return nil
	}
	switch _, err := jsonscan.Check(body, nil); {
	case err != nil && labelled:
		return fmt.Errorf("the body is %w", err)
	case err == nil:
		if message.SetJSON(body); looksSo {
			message.SetField(plugs.KindContentType, []byte("application/json"))
		}
	}
	return nil
}

func (i *Input) fill(message *plugs.Message) {
	message.SetBody(i.bytes)
	for _, name := range sortedKeys(i.Headers) {
		message.SetHeader(name, []byte(i.Headers[name]))
	}
	for _, name := range sortedKeys(i.Fields) {
		field, _ := plugs.FieldNamed(name)
		message.SetField(field, []byte(i.Fields[name]))
	}
	for prefix, attributes := range map[string]map[string]Text{"query.": i.Query, "path.": i.Path, "broker.": i.Broker} {
		for name, value := range attributes {
			message.SetAttribute(prefix+name, []byte(value))
		}
	}
}

func (*source) Record(int, *connector.Result, *plugs.Writes) bool { return false }

func (s *source) Settle(_ int, settled *connector.Result) {
	for i := range settled.Replies {
		s.replies.commit(s.replies.note(&settled.Replies[i]))
	}
	r := result{outcome: settled.Outcome}
	if settled.Failure != nil {
		r.reason = settled.Failure.Err.Error()
	}
	s.results <- r
}
