package broker

import (
	"context"
	"errors"
	"time"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/plugs"
)

// A Publisher is one connection of a sink.
type Publisher interface {
	// Publish sends the outputs in order, waits for the broker's word on each, and marks those that are Done.
	// After an error it is only closed.
	Publish(outputs []*connector.Output) error
	// Close may be called at any time, and more than once. It ends a Publish.
	Close()
}

// ErrDeclined is wrapped by the error for a message that the broker may take later, as when a queue is full.
var ErrDeclined = errors.New("the broker declined a message")

// ErrPoisoned is wrapped by the error for a message that the broker will never take, when it does not say which.
var ErrPoisoned = errors.New("the broker refused a message")

// Window is the part of a sink's settings that says how much it sends ahead.
type Window struct {
	InFlight int `toml:"in_flight" default:"4096" doc:"How many messages may await the broker's confirmation. With 1, a broker that is full cannot take a message ahead of one that it declined."`
}

const (
	windowBytes = 8 << 20
	// wariness is for how long after a declined message each key has only one in flight.
	wariness = time.Minute
)

type sink struct {
	Window
	admit     func(*plugs.Message) error
	connect   func(context.Context) (Publisher, error)
	durable   bool
	cancel    context.CancelFunc
	tried     chan struct{} // closed after the first try to connect
	publisher Publisher
	hasWorked bool

	window   []*connector.Output
	suspects int // how many outputs are to go alone, to find a poisoned one
	declined time.Time
}

// NewSink returns a sink that publishes a window of outputs at a time. It connects at once, in the
// background, so that what it creates is there, and what is wrong is said, before the first message.
func NewSink(env connector.Env, name string, window Window, admit func(*plugs.Message) error,
	connect func(context.Context) (Publisher, error),
) connector.Sink {
	ctx, cancel := context.WithCancel(context.Background())
	s := &sink{Window: window, admit: admit, connect: connect, durable: env.Durable, cancel: cancel, tried: make(chan struct{})}
	go func() {
		defer close(s.tried)
		if err := s.ensure(ctx); err != nil && ctx.Err() == nil {
			env.Logger.Warn("the sink is not ready", "sink", name, "error", err)
		}
	}()
	return s
}

func (s *sink) ensure(ctx context.Context) error {
	if s.publisher != nil {
		return nil
	}
	publisher, err := s.connect(ctx)
	if err == nil {
		s.publisher, s.hasWorked = publisher, true
	}
	// A durable run keeps its output until a reload, or someone at the broker, has mended the mistake.
	return Judge(err, s.hasWorked || s.durable)
}

func (s *sink) Admit(message *plugs.Message) error { return s.admit(message) }

func (s *sink) Send(ctx context.Context, outputs []connector.Output) error {
	select {
	case <-s.tried:
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		for len(outputs) > 0 && outputs[0].Done {
			outputs = outputs[1:]
		}
		if len(outputs) == 0 {
			return nil
		}
		if err := errors.Join(ctx.Err(), s.ensure(ctx)); err != nil {
			return err
		}
		if err := s.publish(ctx, s.next(outputs)); err != nil {
			return err
		}
	}
}

// next returns the first window of the outputs that are not Done.
func (s *sink) next(outputs []connector.Output) []*connector.Output {
	most, bytes := s.InFlight, 0
	if s.suspects > 0 {
		most = 1
	}
	var keys map[string]bool
	if time.Since(s.declined) < wariness {
		keys = map[string]bool{}
	}
	window := s.window[:0]
	for i := 0; i < len(outputs) && len(window) < most && bytes < windowBytes && !keys[string(outputs[i].Key)]; i++ {
		if output := &outputs[i]; !output.Done {
			window, bytes = append(window, output), bytes+output.Message.Size()
			if keys != nil {
				keys[string(output.Key)] = true
			}
		}
	}
	s.window = window
	return window
}

func (s *sink) publish(ctx context.Context, window []*connector.Output) error {
	defer clear(window)
	stop := context.AfterFunc(ctx, s.publisher.Close)
	err := s.publisher.Publish(window)
	if !stop() || err != nil && !errors.Is(err, ErrDeclined) {
		s.publisher.Close()
		s.publisher = nil
	}
	switch {
	case err == nil:
		s.suspects = max(0, s.suspects-1)
	case errors.Is(err, ErrDeclined):
		s.declined = time.Now()
	case errors.Is(err, ErrPoisoned) && len(window) == 1:
		window[0].Done, window[0].Refusal, s.suspects = true, err, 0
		return nil
	case errors.Is(err, ErrPoisoned):
		s.suspects = len(window)
		return nil
	}
	return err
}

func (s *sink) Close() error {
	s.cancel()
	if <-s.tried; s.publisher != nil {
		s.publisher.Close()
	}
	return nil
}
