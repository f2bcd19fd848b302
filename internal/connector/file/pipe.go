package file

import (
	"context"
	"fmt"
	"io"
	"runtime"

	"github.com/pluglane/pluglane/internal/connector"
)

func (s *stdinSettings) Open(env connector.Env) (connector.Source, error) {
	return &stdinSource{s.Format, env}, nil
}

type stdinSource struct {
	format string
	env    connector.Env
}

func (s *stdinSource) Run(ctx context.Context, intake connector.Intake) error {
	intake.Ready(true)
	return readPipe(ctx, intake, s.env, "stdin", s.format, s.env.Stdin)
}

func (*stdinSource) Close() error { return nil }

// readPipe reads what cannot be read again. Its positions mean nothing to a later run, so a durable run is
// given none; in a filter run they make derived ids the same each time.
func readPipe(ctx context.Context, intake connector.Intake, env connector.Env, name, format string, pipe io.Reader) error {
	r := newReading(intake, env, name, format)
	if !env.Durable {
		r.stream = name
	}
	err := r.read(ctx, interruptibleReader{ctx, pipe}, true)
	if err != nil && ctx.Err() == nil {
		return connector.Fatal(fmt.Errorf("%s: %w", r.where(), err))
	}
	return nil
}

// An interruptibleReader gives up on a Read that blocks when ctx ends, and must not be used after that.
type interruptibleReader struct {
	ctx    context.Context
	reader io.Reader
}

func (r interruptibleReader) Read(buffer []byte) (int, error) {
	// What was just submitted runs on this thread first, rather than wait for another to wake and take it.
	runtime.Gosched()
	return interruptibly(r.ctx, func() (int, error) { return r.reader.Read(buffer) })
}

func interruptibly[T any](ctx context.Context, call func() (T, error)) (none T, _ error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
