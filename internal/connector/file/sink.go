package file

import (
	"bytes"
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/jsonscan"
	"github.com/pluglane/pluglane/plugs"
)

type stdoutSettings struct{}

func (*stdoutSettings) String() string { return "stdout" }

func (*stdoutSettings) Open(env connector.Env) (connector.Sink, error) {
	return &lineSink{writer: env.Stdout, blocks: true}, nil
}

type stderrSettings struct{}

func (*stderrSettings) String() string { return "stderr" }

func (*stderrSettings) Open(env connector.Env) (connector.Sink, error) {
	return &lineSink{writer: env.Stderr, blocks: true}, nil
}

// A lineSink writes each body as one line. Every write holds whole lines, so sinks that share a stream or
// a file do not mix theirs.
type lineSink struct {
	writer io.Writer
	blocks bool // a write may wait for a reader for ever
	buffer []byte
	// The buffer holds outputs up to this index, and this much of it is written. A write that fails half
	// way, on a full disk, goes on from there.
	buffered, written int
}

const writeSize = 256 << 10

func (*lineSink) BodiesOnly()  {}
func (*lineSink) Close() error { return nil }

func (*lineSink) Admit(message *plugs.Message) error {
	body := message.Body()
	newline := bytes.IndexByte(body, '\n')
	switch {
	case newline < 0:
	case newline == len(body)-1:
		body = bytes.TrimSuffix(body[:newline], []byte("\r"))
	default:
		if _, err := jsonscan.Check(body, nil); err != nil {
			return errors.New("the body holds a newline and is not JSON, so it would not be one line; wrap it first")
		}
		body = jsonscan.OneLine(append(message.Buffer(len(body)), body...))
	}
	// Nothing else is written, so nothing else need be stored.
	*message = plugs.Message{}
	message.SetBody(body)
	return nil
}

func (s *lineSink) Send(ctx context.Context, outputs []connector.Output) error {
	for done := 0; done < len(outputs); {
		if len(s.buffer) == 0 {
			for s.buffered = done; s.buffered < len(outputs) && len(s.buffer) < writeSize; s.buffered++ {
				if output := &outputs[s.buffered]; !output.Done {
					s.buffer = append(append(s.buffer, output.Message.Body()...), '\n')
				}
			}
		}
		if err := s.flush(ctx); err != nil {
			return err
		}
		for ; done < s.buffered; done++ {
			outputs[done].Done = true
		}
	}
	return nil
}

func (s *lineSink) flush(ctx context.Context) (err error) {
	var n int
	if rest := s.buffer[s.written:]; s.blocks {
		n, err = interruptibly(ctx, func() (int, error) { return s.writer.Write(rest) })
	} else {
		n, err = s.writer.Write(rest)
	}
	if s.written += n; errors.Is(err, syscall.EPIPE) {
		return connector.ErrReaderGone
	} else if err != nil {
		return err
	}
	if s.buffer, s.written = s.buffer[:0], 0; cap(s.buffer) > 8*writeSize {
		s.buffer = nil
	}
	return nil
}
