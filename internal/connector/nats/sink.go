package nats

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/connector/broker"
	"github.com/pluglane/pluglane/plugs"
)

func (s *sinkSettings) Open(env connector.Env) (connector.Sink, error) {
	if _, err := s.options(); err != nil {
		return nil, err
	}
	admit := func(message *plugs.Message) error {
		_, err := s.subjectOf(message)
		return errors.Join(err, checkHeaders(message))
	}
	return broker.NewSink(env, s.String(), s.Window, admit, func(ctx context.Context) (broker.Publisher, error) {
		return broker.Establish(ctx, func(link *broker.Link) (*publisher, error) { return s.openPublisher(link, env.Route) })
	}), nil
}

func (s *sinkSettings) subjectOf(message *plugs.Message) (string, error) {
	subject, err := s.Subject.Fill(message)
	switch {
	case err != nil || s.Subject.IsFixed():
		return subject, err
	case strings.HasPrefix(s.Subject.String(), "$"):
		return subject, checkSubject(subject, false)
	}
	return subject, checkForeignSubject(subject)
}

// A publisher asks for the stream's answer to each message on a subject that ends in the message's number.
type publisher struct {
	*sinkSettings
	*connection
	route   string
	inbox   string
	encoder encoder
	scratch []byte

	mu       sync.Mutex
	first    uint64 // the number of the window's first message
	answers  []answerOfStream
	awaited  int
	complete chan struct{}
}

type answerOfStream struct {
	isAwaited, isStored bool
	err                 error
}

func (s *sinkSettings) openPublisher(link *broker.Link, route string) (*publisher, error) {
	c, err := s.connect(link, route, func(err error) error {
		if errors.Is(err, nats.ErrPermissionViolation) && !s.Subject.IsFixed() && !strings.Contains(err.Error(), "Subscription") {
			return fmt.Errorf("%w: %w", broker.ErrPoisoned, err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	p := &publisher{sinkSettings: s, connection: c, route: route, inbox: c.client.NewInbox() + ".", complete: make(chan struct{}, 1)}
	pattern := strings.Join(s.Subject.Pattern(), ".")
	switch {
	case s.Core:
		return p, nil
	case s.Stream != "":
		_, err = s.findStream(c, pattern)
	case s.Subject.IsFixed():
		err = p.checkStreamed(pattern)
	}
	if err == nil {
		_, err = c.client.Subscribe(p.inbox+"*", p.receive)
	}
	return p, err
}

var errNoStream = errors.New("no stream holds the subject")

func (p *publisher) checkStreamed(subject string) error {
	switch _, err := p.api.StreamNameBySubject(p, subject); {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return broker.Mistake("%w %.80q; make one, name a stream with create = true, or for plain NATS set core = true", errNoStream, subject)
	case err != nil:
		return explainAPI(p.connection, "looking for the stream of "+subject, err)
	}
	return nil
}

func (p *publisher) Publish(outputs []*connector.Output) error {
	p.mu.Lock()
	p.first, p.answers, p.awaited = p.first+uint64(len(p.answers)), p.answers[:0], len(outputs)
	for range outputs {
		p.answers = append(p.answers, answerOfStream{isAwaited: true})
	}
	p.mu.Unlock()

	var err error
	for i := 0; i < len(outputs) && err == nil; i++ {
		err = p.send(p.first+uint64(i), &outputs[i].Message)
	}
	if err == nil {
		err = p.await()
	}
	return p.conclude(outputs, p.explain(err))
}

func (p *publisher) send(number uint64, message *plugs.Message) error {
	subject, _ := p.subjectOf(message) // it has been admitted
	m := p.encoder.encode(subject, message)
	if !p.Core {
		p.encoder.set(nats.MsgIdHdr, p.idOf(subject, message))
		if p.Stream != "" && !p.Subject.IsFixed() {
			p.encoder.set(nats.ExpectedStreamHdr, p.Stream)
		}
		p.scratch = strconv.AppendUint(append(p.scratch[:0], p.inbox...), number, 36)
		m.Reply = string(p.scratch)
	}
	err := p.client.PublishMsg(m)
	if errors.Is(err, nats.ErrMaxPayload) {
		p.answer(number, refusal{fmt.Errorf("the message has %d bytes, more than the server's max_payload of %d", m.Size(), p.client.MaxPayload())})
		return nil
	}
	return err
}

// idOf returns the id by which the stream drops a message that is sent again. message_id alone would not do:
// the stream would also drop an output that has its input's id, or a second output with the same one.
func (p *publisher) idOf(subject string, message *plugs.Message) string {
	if p.DedupByID {
		return string(message.ID())
	}
	p.scratch = append(append(append(append(p.scratch[:0], p.route...), 0), subject...), 0)
	for label := range message.Labels() {
		if label.Kind != plugs.KindAttribute {
			p.scratch = plugs.AppendSized(plugs.AppendSized(append(p.scratch, byte(label.Kind)), label.Name), label.Value)
		}
	}
	var sum [8]byte
	binary.BigEndian.PutUint64(sum[:], xxhash.Sum64(binary.BigEndian.AppendUint64(p.scratch, xxhash.Sum64(message.Body()))))
	p.scratch = hex.AppendEncode(append(append(p.scratch[:0], message.ID()...), '#'), sum[:])
	return string(p.scratch)
}

// A refusal is for good.
type refusal struct{ error }

func (p *publisher) receive(m *nats.Msg) {
	if number, err := strconv.ParseUint(m.Subject[len(p.inbox):], 36, 64); err == nil {
		p.answer(number, p.read(m))
	}
}

// read returns nil for a stream's answer that it has stored the message.
func (p *publisher) read(m *nats.Msg) error {
	const tooLarge, headersTooLarge, otherStream = 10054, 10097, 10060
	if bytes.HasPrefix(m.Data, []byte(`{"stream":"`)) && !bytes.Contains(m.Data, []byte(`"error":`)) {
		return nil
	}
	if len(m.Data) == 0 && m.Header.Get("Status") == "503" {
		return nats.ErrNoResponders
	}
	var answer struct {
		Error *jetstream.APIError `json:"error"`
	}
	if json.Unmarshal(m.Data, &answer) != nil || answer.Error == nil {
		return errNotAnswer
	}
	if code := answer.Error.ErrorCode; code == tooLarge || code == headersTooLarge || code == otherStream {
		return refusal{answer.Error}
	}
	return fmt.Errorf("%w: %w", broker.ErrDeclined, answer.Error)
}

// errNotAnswer is for what a plain subscriber to the same subject has replied.
var errNotAnswer = errors.New("not a stream's answer")

func (p *publisher) answer(number uint64, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := number - p.first; at < uint64(len(p.answers)) && p.answers[at].isAwaited && !errors.Is(err, errNotAnswer) {
		p.answers[at] = answerOfStream{isStored: err == nil, err: err}
		if p.awaited--; p.awaited == 0 && !p.Core {
			p.complete <- struct{}{}
		}
	}
}

func (p *publisher) await() error {
	if p.Core {
		if err := p.client.FlushTimeout(broker.Timeout); err != nil || !errors.Is(p.client.LastError(), nats.ErrPermissionViolation) {
			return err
		}
	}
	for before := -1; ; {
		select {
		case <-p.complete:
			return nil
		case <-p.Done():
			return p.Cause()
		case <-time.After(broker.Timeout / 2):
		}
		p.mu.Lock()
		awaited, count := p.awaited, uint64(len(p.answers))
		p.mu.Unlock()
		// The server says that nobody listens only if not even a plain subscriber does.
		for i := uint64(0); awaited == before && i < count; i++ {
			p.answer(p.first+i, nats.ErrNoResponders)
		}
		before = awaited
	}
}

// conclude marks the outputs by their answers, and returns why any must be sent again.
func (p *publisher) conclude(outputs []*connector.Output, err error) error {
	p.mu.Lock()
	answers := p.answers
	for i := range answers {
		answers[i].isStored = answers[i].isStored || p.Core && err == nil && answers[i].isAwaited
		answers[i].isAwaited = false
	}
	p.mu.Unlock()
	for i, a := range answers {
		if errors.Is(a.err, nats.ErrNoResponders) && err == nil {
			a.err = p.unheard(&outputs[i].Message)
		}
		switch refused := (refusal{}); {
		case a.isStored:
			outputs[i].Done = true
		case errors.As(a.err, &refused):
			outputs[i].Done, outputs[i].Refusal = true, refused.error
		case err == nil:
			err = a.err
		}
	}
	return err
}

// unheard tells a subject that is no stream's from one whose stream is away for a moment.
func (p *publisher) unheard(message *plugs.Message) error {
	subject, _ := p.subjectOf(message) // it has been sent
	switch err := p.checkStreamed(subject); {
	case errors.Is(err, errNoStream) && !p.Subject.IsFixed() && p.streamExists():
		return refusal{err}
	case err != nil:
		return err
	}
	return fmt.Errorf("the stream of %.80q does not answer", subject)
}

func (p *publisher) streamExists() bool {
	if p.Stream == "" {
		return true
	}
	_, err := p.api.Stream(p, p.Stream)
	return err == nil
}
