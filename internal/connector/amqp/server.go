package amqp

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/pluglane/pluglane/internal/connector/broker"
	"github.com/pluglane/pluglane/internal/connector/tlsconfig"
)

// A server is the part of the settings that says how to connect.
type server struct {
	URL      string            `toml:"url" required:"true" secret:"true" doc:"Such as amqp://USER:PASSWORD@HOST:5672/VHOST, or amqps:// for TLS. Those of a cluster are separated by commas."`
	TLS      *tlsconfig.Client `toml:"tls" doc:"For amqps://. Without it the system's authorities are trusted."`
	User     string            `toml:"user" doc:"In place of the one in the url."`
	Password string            `toml:"password" secret:"true" doc:"Of the user; or an OAuth 2 token."`
	External bool              `toml:"external" doc:"Log in as whom tls.cert names, with no password."`
}

// A node is one of the URLs.
type node struct {
	amqp.URI
	url, address string
}

func (s *server) nodes() (nodes []node, err error) {
	for text := range strings.SplitSeq(s.URL, ",") {
		n := node{url: strings.TrimSpace(text)}
		parsed, err := broker.ParseURL(n.url, "amqp", "amqps")
		if err != nil {
			return nil, err
		}
		if n.URI, err = amqp.ParseURI(n.url); err != nil {
			return nil, errors.New("url has a space, a wrong port or a wrong parameter (it is not shown, as it may be secret)")
		}
		n.address = broker.Address(parsed, fmt.Sprint(n.Port)) + strings.TrimSuffix("/"+strings.TrimPrefix(n.Vhost, "/"), "/")
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func (s *server) validate() error {
	switch nodes, err := s.nodes(); {
	case err != nil:
		return err
	case s.TLS != nil && slices.ContainsFunc(nodes, func(n node) bool { return n.Scheme != "amqps" }):
		return errors.New("has a tls table, so its url must start with amqps://")
	case s.External && (s.TLS == nil || s.TLS.Cert == "" || s.User != "" || s.Password != ""):
		return errors.New("external needs tls.cert and tls.key, and no user or password")
	}
	return nil
}

func (s *server) addresses() (addresses []string) {
	nodes, _ := s.nodes() // none, if the url is wrong
	for _, n := range nodes {
		addresses = append(addresses, n.address)
	}
	return addresses
}

func (s *server) describe(what string) string { return broker.Describe("amqp", s.addresses(), what) }

// A connection is not made again by the library, after which an old delivery tag would mean another message.
type connection struct {
	*broker.Link
	client *amqp.Connection
	socket *socket
	user   string // empty if the certificate names it
}

// connect tries each node in turn. Reading from the broker waits for mayRead, if that is not nil.
func (s *server) connect(link *broker.Link, route string, mayRead func() (waited bool)) (c *connection, err error) {
	nodes, _ := s.nodes() // they have been validated
	for _, n := range nodes {
		c = &connection{Link: link}
		config := amqp.Config{Properties: amqp.NewConnectionProperties()}
		config.Properties.SetClientConnectionName("pluglane " + route)
		config.Dial = func(network, address string) (_ net.Conn, err error) {
			c.socket, err = dial(link, network, address, mayRead)
			return c.socket, err
		}
		if config.TLSClientConfig, err = s.TLS.Config(); err != nil {
			return nil, err
		}
		if s.External {
			config.SASL = []amqp.Authentication{&amqp.ExternalAuth{}}
		} else if n.AuthMechanism == nil {
			c.user = cmp.Or(s.User, n.Username)
			config.SASL = []amqp.Authentication{&amqp.PlainAuth{Username: c.user, Password: cmp.Or(s.Password, n.Password)}}
		}
		if c.client, err = amqp.DialConfig(n.url, config); err == nil {
			return c, nil
		}
		if c.socket != nil {
			c.socket.Close()
		}
		if codeOf(err) == amqp.AccessRefused {
			err = broker.Mistake("logging in to %s: %w", n.address, err)
		}
	}
	return nil, err
}

// watch ends the link when the channel closes, with what explain makes of the reason.
func (c *connection) watch(channel *amqp.Channel, explain func(*amqp.Error) error) {
	closed := channel.NotifyClose(make(chan *amqp.Error, 1))
	go func() {
		if reason := <-closed; reason != nil {
			c.End(explain(reason))
		}
		c.End(amqp.ErrClosed)
	}()
}

// Close ends the connection politely, if the broker lets it.
func (c *connection) Close() {
	c.CloseAfter(func() { _ = c.client.Close() }) // it may have ended already
}

func codeOf(err error) int {
	var reason *amqp.Error
	if errors.As(err, &reason) && reason != nil {
		return reason.Code
	}
	return 0
}
