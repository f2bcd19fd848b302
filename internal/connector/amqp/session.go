package amqp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/pluglane/pluglane/internal/connector/broker"
)

// A session is one connection on which a source consumes its queue.
type session struct {
	*connection
	channel *amqp.Channel
	replies *amqp.Channel // apart, as the broker closes a channel over a reply that it will not take

	taking     context.Context // ends before the close, which must read past what is still coming
	stopTaking context.CancelFunc

	// Under the source's lock:
	open               map[uint64]*delivery // taken and not acknowledged, by tag
	firstOpen, lastTag uint64
	committed          map[fingerprint]bool // the marks when it began
	isPastRedeliveries bool
}

var errHeld = errors.New("another consumer is reading the queue, which is held exclusively so that each key keeps its order; waiting for that one to stop")

func (s *source) openSession(link *broker.Link) (*session, error) {
	// Questions go on a connection of their own, where their answers do not queue behind messages.
	scout, err := broker.Establish(link, func(link *broker.Link) (*connection, error) { return s.connect(link, s.env.Route, nil) })
	if err != nil {
		return nil, err
	}
	defer scout.Close()
	defer context.AfterFunc(link, scout.Close)()
	if err := s.ensure(scout, "#"); err != nil {
		return nil, err
	}
	// A quorum queue lets a second consumer in, so they are counted: in the claim, so as not to disturb the
	// first, and again after, in case two came together.
	if err := s.claim(scout); err != nil {
		return nil, err
	}
	opened := &session{open: map[uint64]*delivery{}, firstOpen: 1}
	opened.taking, opened.stopTaking = context.WithCancel(link)
	messages, err := s.consume(link, opened)
	if err == nil {
		err = s.checkConsumers(scout, 1)
	}
	if err != nil {
		return nil, err
	}
	opened.watch(opened.channel, func(reason *amqp.Error) error { return reason })
	s.begin(opened)
	go func() {
		var fingerprinter fingerprinter
		for m := range messages {
			mark, size := fingerprinter.of(&m)
			s.take(opened, &m, mark, size)
		}
		if !opened.channel.IsClosed() {
			link.End(fmt.Errorf("the broker has cancelled the consumer of %s; the queue may have been deleted", s.Queue))
		}
	}()
	return opened, nil
}

func (s *source) checkConsumers(c *connection, most int) error {
	return c.onChannel(func(channel *amqp.Channel) error {
		queue, err := channel.QueueDeclarePassive(s.Queue, true, false, false, false, nil)
		if queue.Consumers > most {
			return errHeld
		}
		return explain("looking at the queue", err)
	})
}

func (s *source) consume(link *broker.Link, opened *session) (messages <-chan amqp.Delivery, err error) {
	// RabbitMQ bounds what it sends ahead by count alone, so the bytes are bounded by not reading.
	var isConsuming atomic.Bool
	defer isConsuming.Store(true)
	mayRead := func() bool { return isConsuming.Load() && s.arrived.WaitForRoom(opened.taking) }
	if opened.connection, err = s.connect(link, s.env.Route, mayRead); err != nil {
		return nil, err
	}
	if opened.channel, err = opened.client.Channel(); err != nil {
		return nil, err
	}
	if err := opened.channel.Qos(s.Prefetch, 0, false); err != nil {
		return nil, err
	}
	messages, err = opened.channel.Consume(s.Queue, "pluglane", false, true, false, false, nil)
	if codeOf(err) == amqp.AccessRefused && strings.Contains(err.Error(), "exclusive use") {
		return nil, errHeld
	}
	return messages, explain("reading the queue", err)
}

// finish forgets deliveries that are about to be acknowledged, and returns the first tag that is still open.
func (s *session) finish(due []*delivery) uint64 {
	for _, d := range due {
		delete(s.open, d.tag)
	}
	for s.firstOpen <= s.lastTag && s.open[s.firstOpen] == nil {
		s.firstOpen++
	}
	return s.firstOpen
}

// acknowledge sends the replies, one acknowledgement for all the tags below the first open one, and one for each other.
func (s *session) acknowledge(due []*delivery, firstOpen uint64) {
	for _, d := range due {
		if d.reply != nil {
			s.reply(d)
		}
	}
	// If the connection is lost, the messages come again.
	_ = s.socket.gather(func() error {
		var upTo uint64
		for _, d := range due {
			if d.tag < firstOpen {
				upTo = max(upTo, d.tag)
			} else if err := s.channel.Ack(d.tag, false); err != nil {
				return err
			}
		}
		if upTo == 0 {
			return nil
		}
		return s.channel.Ack(upTo, true)
	})
}

// reply is not confirmed: the requester may have gone, and the outcome stands whether or not it is told.
func (s *session) reply(d *delivery) {
	if s.replies == nil || s.replies.IsClosed() {
		channel, err := s.client.Channel()
		if err != nil {
			return
		}
		s.replies = channel
	}
	reply := d.reply
	if err := checkHeaders(reply); err != nil {
		reply = broker.Unsendable(reply, err)
	}
	_ = s.replies.Publish("", d.replyTo, false, false, encode(reply, s.user))
}

// close returns when the broker has read every reply and acknowledgement.
func (s *session) close() {
	// The connection may have ended already.
	if s.replies != nil {
		_ = s.replies.Close()
	}
	_ = s.channel.Close()
	_ = s.client.Close()
}
