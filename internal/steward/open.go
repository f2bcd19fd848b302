package steward

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/pluglane/pluglane/internal/store"
)

// A Session is a command's way to a data folder.
type Session struct {
	Doer
	// Stopped is the steward with the store open, or nil if a host is running.
	Stopped *Steward
	// IsNew says that there is no data folder yet.
	IsNew bool
	store io.Closer
}

// Open reaches the data folder of the steward's file: through its host if one is running, and else by giving
// the steward the store. A folder that does not exist reads as empty, and is made only with create.
func (s *Steward) Open(ctx context.Context, create bool) (*Session, error) {
	dir := s.File.Host.DataDir
	switch {
	case !s.File.Durable():
		return nil, mistakef("%s is a filter run, which keeps no state and no dead letters; set host.data_dir to keep them", s.File.Path)
	case !create && !store.Exists(dir):
		empty, err := store.OpenMemory()
		s.Store = empty
		return &Session{s, s, true, empty}, err
	}
	// A host that is starting or stopping has the lock and no socket, and so has another command.
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		opened, err := store.Open(dir)
		if err == nil {
			s.Store = opened
			if err := s.CheckOwner(); err != nil {
				return nil, errors.Join(err, opened.Close())
			}
			return &Session{s, s, false, opened}, nil
		} else if !errors.Is(err, store.ErrLocked) {
			return nil, err
		}
		conn, err := atSocket(dir, net.Dial)
		if err == nil {
			return &Session{Doer: client{s}}, conn.Close()
		}
		if pause(ctx); ctx.Err() != nil {
			return nil, errors.Join(errors.New("the data folder is held by another command, or by a host that cannot be reached"), err)
		}
	}
}

// Close releases the data folder.
func (s *Session) Close() error {
	if s.store == nil {
		return nil
	}
	return s.store.Close()
}

func pause(ctx context.Context) {
	select {
	case <-time.After(50 * time.Millisecond):
	case <-ctx.Done():
	}
}
