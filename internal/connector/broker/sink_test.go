package broker

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/pluglane/pluglane/internal/connector"
)

// A scripted publisher notes each window by its bodies, and lets answer mark the outputs.
type scripted struct {
	windows []string
	answer  func([]*connector.Output) error
}

func (s *scripted) Close() {}

func (s *scripted) Publish(outputs []*connector.Output) error {
	var window []byte
	for _, output := range outputs {
		window = append(window, output.Message.Body()...)
	}
	s.windows = append(s.windows, string(window))
	return s.answer(outputs)
}

// send delivers one output for each letter, whose key is the letter in lower case, trying again as the engine does.
func (s *scripted) send(t *testing.T, letters string) []connector.Output {
	sink := NewSink(connector.Env{Logger: slog.Default()}, "test", Window{InFlight: 4}, nil, func(context.Context) (Publisher, error) { return s, nil })
	defer sink.Close()
	outputs := make([]connector.Output, len(letters))
	for i := range outputs {
		outputs[i].Key = []byte(strings.ToLower(letters[i : i+1]))
		outputs[i].Message.SetBody([]byte(letters[i : i+1]))
	}
	for range 5 {
		if sink.Send(t.Context(), outputs) == nil {
			return outputs
		}
	}
	t.Fatalf("the outputs were never all sent: %q", s.windows)
	return nil
}

func TestSinkFindsThePoisonedMessage(t *testing.T) {
	s := &scripted{answer: func(outputs []*connector.Output) error {
		for _, output := range outputs {
			if string(output.Message.Body()) == "X" {
				return ErrPoisoned
			}
		}
		for _, output := range outputs {
			output.Done = true
		}
		return nil
	}}
	for i, output := range s.send(t, "abXcdefg") {
		if errors.Is(output.Refusal, ErrPoisoned) != (i == 2) {
			t.Errorf("output %d has the refusal %v", i, output.Refusal)
		}
	}
	if got := strings.Join(s.windows, " "); got != "abXc a b X cdef g" {
		t.Errorf("the windows were %s", got)
	}
}

func TestSinkSendsOneOfEachKeyAfterADecline(t *testing.T) {
	s := new(scripted)
	s.answer = func(outputs []*connector.Output) error {
		if len(s.windows) == 1 {
			return ErrDeclined
		}
		for _, output := range outputs {
			output.Done = true
		}
		return nil
	}
	s.send(t, "abABcC")
	if got := strings.Join(s.windows, " "); got != "abAB ab ABc C" {
		t.Errorf("the windows were %s", got)
	}
}
