package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/pluglane/pluglane/internal/connector"
)

// A sink writes with an idempotent producer, outside any transaction.
type sink struct {
	outlet
	dialer   dialer
	producer *producer // nil after an error, so that each try starts afresh

	draft   draft
	drafted []*connector.Output
	// singly is set when a broker has refused a batch, which does not say for which of its records.
	singly bool
}

func (s *sinkSettings) Open(env connector.Env) (connector.Sink, error) {
	d, err := s.dialer()
	return &sink{outlet: outlet{sinkSettings: s, unordered: env.Unordered}, dialer: d}, err
}

func (s *sink) Send(ctx context.Context, outputs []connector.Output) (err error) {
	if s.producer == nil {
		if s.producer, err = s.dialer.producer(); err != nil {
			return err
		}
	}
	step := len(outputs)
	if s.singly {
		step = 1
	}
	for ; len(outputs) > 0 && err == nil; outputs = outputs[step:] {
		err = s.send(ctx, outputs[:step])
	}
	if err != nil {
		s.producer.close()
		s.producer, s.draft, s.drafted = nil, draft{}, nil
		s.known.Clear()
		return err
	}
	s.singly = false
	return nil
}

func (s *sink) send(ctx context.Context, outputs []connector.Output) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	err := s.address(ctx, s.producer, outputs, func(to *topic, output *connector.Output) {
		s.add(&s.draft, to, output)
		s.drafted = append(s.drafted, output)
	})
	if err != nil {
		return err
	}
	failed, err := s.producer.send(ctx, s.draft.records)
	if err != nil {
		return err
	}
	for i, output := range s.drafted {
		record := &s.draft.records[i]
		failure := failed[record]
		if output.Done = failure == nil; output.Done {
			continue
		}
		failure = fmt.Errorf("writing to the topic %s: %w", record.Topic, failure)
		hopeless := errors.Is(failure, kerr.MessageTooLarge) || errors.Is(failure, kerr.RecordListTooLarge) ||
			errors.Is(failure, kerr.InvalidRecord) || record.Topic != s.Topic && errors.Is(failure, kerr.TopicAuthorizationFailed)
		if hopeless && len(outputs) == 1 {
			output.Done, output.Refusal = true, failure
		}
		s.singly, err = s.singly || hopeless, failure
	}
	if err == nil {
		clear(s.drafted)
		s.drafted = s.drafted[:0]
		s.draft.reset()
	}
	return err
}

func (s *sink) Close() error {
	if s.producer != nil {
		s.producer.close()
	}
	return nil
}
