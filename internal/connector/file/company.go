package file

import (
	"context"
	"math/rand/v2"
	"os"
	"sync"
)

// A company is the sinks of this process that append to one file. They take turns, and none writes where
// another has a claim that a crash or a full disk kept it from filling.
type company struct {
	path    string
	id      uint64
	start   int64 // the file's size before any member wrote to it
	members int   // under companies' lock

	mu      sync.Mutex // held for a turn
	changed sync.Cond
	// holders have such a claim, or have yet to look for one.
	holders map[*fileSink]bool
	running bool
	file    os.FileInfo
	end     int64 // where the last turn left that file
	foreign bool  // someone else has been seen to append to it
}

var companies = struct {
	sync.Mutex
	byPath map[string]*company
}{byPath: map[string]*company{}}

func join(path string, size int64) *company {
	companies.Lock()
	defer companies.Unlock()
	path = resolve(path)
	c := companies.byPath[path]
	if c == nil {
		c = &company{path: path, id: rand.Uint64(), start: size, holders: map[*fileSink]bool{}}
		c.changed.L, companies.byPath[path] = &c.mu, c
	}
	c.members++
	return c
}

func (c *company) leave() {
	companies.Lock()
	defer companies.Unlock()
	if c.members--; c.members == 0 {
		delete(companies.byPath, c.path)
	}
}

func isOutput(path string, info os.FileInfo) bool {
	companies.Lock()
	defer companies.Unlock()
	return companies.byPath[resolve(path)] != nil || writesTo(new(stdoutSettings), info)
}

// expect has the others wait until a new member has resumed. Once they run it is too late for that, and
// they would hold up the reload that is to start it.
func (c *company) expect(s *fileSink) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hold(s, !c.running)
}

func (c *company) forget(s *fileSink) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hold(s, false)
}

// hold says whether the others must wait for a member. The caller has the lock.
func (c *company) hold(s *fileSink, holds bool) {
	if holds {
		c.holders[s] = true
	} else {
		delete(c.holders, s)
		c.changed.Broadcast()
	}
}

// awaitTurn returns once a member may write. The caller has the lock.
func (c *company) awaitTurn(ctx context.Context, s *fileSink) error {
	mayWrite := func() bool { return len(c.holders) == 0 || len(c.holders) == 1 && c.holders[s] }
	if mayWrite() {
		return nil
	}
	defer context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.changed.Broadcast()
	})()
	for !mayWrite() && ctx.Err() == nil {
		c.changed.Wait()
	}
	return ctx.Err()
}
