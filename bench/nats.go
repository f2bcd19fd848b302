package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pluglane/pluglane/bench/rig"
)

// streams are two file streams, each with its name as its subject.
type streams struct {
	url, in, out string
	client       *nats.Conn
	api          jetstream.JetStream
}

// natsWindow is the prefetch of every contender, which is Pluglane's default.
const natsWindow = 8192

func openStreams(url, name string) (queuePair, error) {
	client, err := nats.Connect(url)
	if err != nil {
		return nil, err
	}
	api, err := jetstream.New(client, jetstream.WithPublishAsyncMaxPending(2*natsWindow))
	return &streams{url, name + "in", name + "out", client, api}, err
}

func (s *streams) remove() {
	for _, name := range []string{s.in, s.out} {
		_ = s.api.DeleteStream(context.Background(), name) // it may not be there
	}
}

func (s *streams) close() {
	s.remove()
	s.client.Close()
}

func (s *streams) fill(events rig.Events, seed uint64) error {
	s.remove()
	for _, name := range []string{s.in, s.out} {
		if _, err := s.api.CreateStream(context.Background(), jetstream.StreamConfig{Name: name}); err != nil {
			return err
		}
	}
	id := 0
	for event := range events.All(seed) {
		id++
		if _, err := s.api.PublishAsync(s.in, event.Line, jetstream.WithMsgID(strconv.Itoa(id)), jetstream.WithStallWait(time.Minute)); err != nil {
			return err
		}
	}
	<-s.api.PublishAsyncComplete() // one that was lost would fail the check of the output
	return nil
}

func (s *streams) count() (int, error) {
	stream, err := s.api.Stream(context.Background(), s.out)
	if err != nil {
		return 0, err
	}
	return int(stream.CachedInfo().State.Msgs), nil
}

func (s *streams) each(stream string, config jetstream.ConsumerConfig, count int, visit func(jetstream.Msg) error) error {
	consumer, err := s.api.CreateConsumer(context.Background(), stream, config)
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(natsWindow))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for ; count > 0 && err == nil; count-- {
		var m jetstream.Msg
		if m, err = messages.Next(); err == nil {
			err = visit(m)
		}
	}
	return err
}

func (s *streams) drain(count int, into *rig.Digest) error {
	return s.each(s.out, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy}, count, func(m jetstream.Msg) error {
		into.Add(m.Data())
		return nil
	})
}

func (s *streams) tables() (from, to string) {
	return fmt.Sprintf(`{ type = "nats", url = %q, stream = %q }`, s.url, s.in), fmt.Sprintf(`{ type = "nats", url = %q, subject = %q }`, s.url, s.out)
}

func (s *streams) bentoEnds() (input, output map[string]any) {
	urls := []string{s.url}
	return map[string]any{"nats_jetstream": map[string]any{"urls": urls, "subject": s.in, "durable": "bento", "max_ack_pending": natsWindow}},
		map[string]any{"nats_jetstream": map[string]any{"urls": urls, "subject": s.out, "max_in_flight": 1024}}
}

func (s *streams) relay(count int) error {
	type sent struct {
		input  jetstream.Msg
		output jetstream.PubAckFuture
	}
	window, confirmed := make(chan sent, natsWindow), make(chan error, 1)
	go func() {
		var failure error
		for m := range window {
			select {
			case <-m.output.Ok():
				_ = m.input.Ack() // Flush tells of a lost connection
			case failure = <-m.output.Err():
			}
		}
		confirmed <- failure
	}()
	err := s.each(s.in, jetstream.ConsumerConfig{Durable: "bare", MaxAckPending: natsWindow}, count, func(m jetstream.Msg) error {
		future, err := s.api.PublishMsgAsync(&nats.Msg{Subject: s.out, Header: m.Headers(), Data: m.Data()})
		if err == nil {
			window <- sent{m, future}
		}
		return err
	})
	close(window)
	return errors.Join(err, <-confirmed, s.client.Flush())
}
