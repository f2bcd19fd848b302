package amqp

import (
	"crypto/sha256"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/pluglane/pluglane/internal/connector/broker"
	"github.com/pluglane/pluglane/plugs"
)

// A queue has no place for a note, so the name of the data folder that has its state is kept in a marker: an
// exchange that nobody can publish to. The name is its alternate-exchange, the one argument that the broker
// compares, so to declare the marker is to test and set it at once. It is bound to the queue and deletes itself
// with its last binding, so a queue that is made anew has no owner.

const markerSuffix = ".pluglane-owner"

// marker starts with the queue's name, so that the same permissions are likely to cover both.
func (s *source) marker() string {
	if len(s.Queue+markerSuffix) > longestName {
		return fmt.Sprintf("%x%s", sha256.Sum256([]byte(s.Queue)), markerSuffix)
	}
	return s.Queue + markerSuffix
}

// claim refuses a queue whose state is in another data folder. Then it marks the queue as this folder's or,
// if the route has no state, as nobody's.
func (s *source) claim(c *connection) error {
	marker := s.marker()
	find := func(channel *amqp.Channel) error {
		return channel.ExchangeDeclarePassive(marker, amqp.ExchangeFanout, true, true, true, false, nil)
	}
	declare := func(channel *amqp.Channel) error {
		return channel.ExchangeDeclare(marker, amqp.ExchangeFanout, true, true, true, false, amqp.Table{"alternate-exchange": marker + "." + s.folder})
	}
	bind := func(channel *amqp.Channel) error { return channel.QueueBind(s.Queue, "", marker, false, nil) }
	remove := func(channel *amqp.Channel) error { return channel.ExchangeDelete(marker, false, false) }

	if !s.env.Stateful {
		if code := codeOf(c.onChannel(find)); code == amqp.NotFound || code == amqp.AccessRefused {
			return nil
		}
	}
	err := c.onChannel(declare)
	switch code := codeOf(err); {
	case code == amqp.AccessRefused && s.hasHeld:
		return nil
	case code == amqp.AccessRefused:
		return s.Overrule(s.env, s.String(), "the login may not declare the exchange "+marker+", which records whose data folder has the state of "+
			"the queue's keys, and this folder has never read the queue; let it configure, read and write the names that start so")
	case code == amqp.PreconditionFailed:
		if err := s.Overrule(s.env, s.String(), broker.OwnedElsewhere); err != nil {
			return err
		}
		err = c.onChannel(remove, declare)
	}
	switch {
	case err != nil:
	case !s.env.Stateful:
		err = c.onChannel(remove)
	default:
		// Unbound, the marker guards the queue all the same, but outlasts it.
		if err = c.onChannel(bind); codeOf(err) == amqp.AccessRefused {
			return nil
		}
	}
	return explain("marking the queue's owner in "+marker, err)
}

// loadOwner reads the folder's name, and whether it has had the queue's state. That is all that a login which
// may not declare the marker can go by.
func (s *source) loadOwner() (err error) {
	var heldErr error
	s.folder, err = broker.FolderName(s.env.Space)
	_, s.hasHeld, heldErr = s.env.Space.Get(s.heldKey())
	return errors.Join(err, heldErr)
}

func (s *source) recordHeld() error {
	if s.hasHeld || !s.env.Stateful {
		return nil
	}
	s.hasHeld = true
	var writes plugs.Writes
	writes.Set(s.heldKey())
	return s.env.Space.Apply(&writes, true)
}

func (s *source) heldKey() []byte { return s.env.Space.Key([]byte("amqp held " + s.Queue)) }
