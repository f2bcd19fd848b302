package amqp

import (
	"bufio"
	"net"
	"sync"
	"time"

	"github.com/pluglane/pluglane/internal/connector/broker"
)

const socketBuffer = 128 << 10

// A socket makes fewer system calls than the library, which makes one for each message that it writes.
type socket struct {
	net.Conn
	reader  *bufio.Reader
	mayRead func() (waited bool)

	mu        sync.Mutex
	writer    *bufio.Writer
	gathering bool
}

func dial(link *broker.Link, network, address string, mayRead func() bool) (*socket, error) {
	conn, err := link.Dial(network, address)
	if err != nil {
		return nil, err
	}
	s := &socket{Conn: conn, reader: bufio.NewReaderSize(conn, socketBuffer), writer: bufio.NewWriterSize(conn, socketBuffer), mayRead: mayRead}
	return s, conn.SetDeadline(time.Now().Add(broker.Timeout)) // the library clears it after the login
}

func (s *socket) Read(data []byte) (int, error) {
	// Heartbeats that were not read are no sign of a dead broker.
	if s.reader.Buffered() == 0 && s.mayRead != nil && s.mayRead() {
		_ = s.SetReadDeadline(time.Now().Add(3 * broker.Timeout)) // if the socket is closed, the read says so
	}
	return s.reader.Read(data)
}

func (s *socket) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gathering {
		return s.writer.Write(data)
	}
	return s.Conn.Write(data)
}

// gather sends together what write writes. That must wait for no answer.
func (s *socket) gather(write func() error) error {
	s.mu.Lock()
	s.gathering = true
	s.mu.Unlock()
	err := write()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.gathering = false
	if flushErr := s.writer.Flush(); flushErr != nil {
		s.Close()
		return flushErr
	}
	return err
}
