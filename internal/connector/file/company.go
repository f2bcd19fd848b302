package file

import (
	"context"
	"errors"
	"os"
	"sync"
)

// A company is the sinks of this process that append to one file. A line that one of them has begun, before
// a crash or until the disk was full, is ended by that one before any other writes.
type company struct {
	path    string
	members int // under companies' lock

	mu      sync.Mutex // held while a member writes
	torn    *fileSink
	waiting map[*fileSink]chan struct{} // the members that have yet to look for such a line
}

var companies = struct {
	sync.Mutex
	byPath map[string]*company
}{byPath: map[string]*company{}}

func join(s *fileSink) *company {
	companies.Lock()
	defer companies.Unlock()
	path := resolve(s.path)
	c := companies.byPath[path]
	if c == nil {
		c = &company{path: path, waiting: map[*fileSink]chan struct{}{}}
		companies.byPath[path] = c
	}
	if c.members++; s.durable {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.waiting[s] = make(chan struct{})
	}
	return c
}

func isOutput(path string, info os.FileInfo) bool {
	companies.Lock()
	defer companies.Unlock()
	return companies.byPath[resolve(path)] != nil || writesTo(new(stdoutSettings), info)
}

func (c *company) leave(s *fileSink) {
	c.mu.Lock()
	if c.arrive(s); c.torn == s {
		c.torn = nil
	}
	c.mu.Unlock()
	companies.Lock()
	defer companies.Unlock()
	if c.members--; c.members == 0 {
		delete(companies.byPath, c.path)
	}
}

// arrive says that a member has looked. The caller holds the lock.
func (c *company) arrive(s *fileSink) {
	if looked := c.waiting[s]; looked != nil {
		close(looked)
		delete(c.waiting, s)
	}
}

// take takes the lock once it is the member's turn to write.
func (c *company) take(ctx context.Context, s *fileSink) error {
	c.mu.Lock()
	c.arrive(s)
	for len(c.waiting) > 0 && !s.lineEnded && !s.endsWithLine() {
		var looked chan struct{}
		for _, looked = range c.waiting {
			break
		}
		c.mu.Unlock()
		select {
		case <-looked:
		case <-ctx.Done():
			return ctx.Err()
		}
		c.mu.Lock()
	}
	if c.torn != nil && c.torn != s {
		c.mu.Unlock()
		return errors.New("another sink has yet to end its line in the file")
	}
	return nil
}
