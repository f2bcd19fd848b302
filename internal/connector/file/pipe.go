package file

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"

	"golang.org/x/term"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/plugs"
)

type stdinSettings struct {
	Format string `toml:"format" enum:"jsonl,lines,json" default:"jsonl" doc:"As for a file."`
}

func (*stdinSettings) String() string { return "stdin" }

func (*stdinSettings) Traits() connector.Traits {
	info, err := os.Stdin.Stat()
	stored := err == nil && info.Mode().IsRegular()
	return connector.Traits{Finite: true, AtRest: stored, Redelivers: stored, Unfeedable: true, Sole: "stdin"}
}

func (s *stdinSettings) Interpret(message *plugs.Message) error { return interpret(s.Format, message) }

func (*stdinSettings) FedBy(sink connector.SinkSettings) bool {
	info, err := os.Stdin.Stat()
	return err == nil && writesTo(sink, info)
}

func (s *stdinSettings) Open(env connector.Env) (connector.Source, error) {
	return &stdinSource{s.Format, env}, nil
}

type stdinSource struct {
	format string
	env    connector.Env
}

func (s *stdinSource) Run(ctx context.Context, intake connector.Intake) error {
	intake.Ready(true)
	if file, ok := s.env.Stdin.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		s.env.Logger.Info("reading messages from the terminal; type them, or start the host with < FILE")
	}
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
		return connector.Fatal(fmt.Errorf("line %d: %w", r.Line+1, err))
	}
	return nil
}

// A pipeSink writes to a named pipe or a device.
type pipeSink struct {
	lineSink
	file    *os.File
	company *company
}

func openPipeSink(path string, durable bool) (connector.Sink, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	s := &pipeSink{file: file, company: join(path, 0)}
	s.lineSink = lineSink{writer: s, blocks: true, durable: durable}
	return s, nil
}

// Write has the pipe to itself, as the system would mix writes that are longer than a page.
func (s *pipeSink) Write(lines []byte) (int, error) {
	s.company.mu.Lock()
	defer s.company.mu.Unlock()
	return s.file.Write(lines)
}

func (s *pipeSink) Close() error {
	s.company.leave()
	return s.file.Close()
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
