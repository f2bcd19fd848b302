package plugs

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// Limits bound what one message, and one attempt at it, may take. They are the [limits] table.
type Limits struct {
	MessageSize Size `toml:"message_size" default:"16MiB" doc:"Largest body that is read, unpacked or set by a guest."`
	Headers     int  `toml:"headers" default:"1000" doc:"Most headers that a guest may give a message."`
	HeaderSize  Size `toml:"header_size" default:"1MiB" doc:"Most bytes of headers and fields that a guest may give a message."`
	KeySize     Size `toml:"key_size" default:"64KiB" doc:"Longest key, state name or timer name."`
	Emitted     int  `toml:"emitted" default:"10000" doc:"Most messages that one attempt may emit."`
	EmittedSize Size `toml:"emitted_size" default:"32MiB" doc:"Most bytes that one attempt may emit."`
	StateValue  Size `toml:"state_value" default:"1MiB" doc:"Largest state value."`
	StateNames  int  `toml:"state_names" default:"10000" doc:"Most state values and timers that one attempt may touch."`
	StateSize   Size `toml:"state_size" default:"16MiB" doc:"Most bytes of state that one attempt may touch."`
}

// Check refuses a message that a guest has grown past the limits.
func (l *Limits) Check(message *Message) error {
	if len(message.body) > int(l.MessageSize) {
		return l.TooLarge(len(message.body))
	}
	headers := 0
	for i := range message.labels {
		if message.labels[i].Kind == KindHeader {
			headers++
		}
	}
	if headers > l.Headers {
		return fmt.Errorf("the message has more than %d headers (limits.headers)", l.Headers)
	}
	if message.Size()-len(message.body) > int(l.HeaderSize) {
		return fmt.Errorf("the message has more than %s of headers and fields (limits.header_size)", l.HeaderSize)
	}
	return nil
}

// TooLarge is the error for a body of the given size.
func (l *Limits) TooLarge(size int) error {
	return fmt.Errorf("the body has %d bytes, more than the limit of %s (limits.message_size)", size, l.MessageSize)
}

// A Size is a count of bytes, written with a unit: "64MiB".
type Size int

// The binary units.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
)

func (s Size) String() string { return strings.Replace(humanize.IBytes(uint64(s)), ".0 ", " ", 1) }

// UnmarshalText reads a size with its unit.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	switch {
	// A comma is a decimal point to some and a separator of thousands to others.
	case err != nil || bytes > math.MaxInt || strings.Contains(string(text), ","):
		return fmt.Errorf(`%q is not a size; write one like "64MiB" or "1.5GiB"`, text)
	case strings.Trim(string(text), "0123456789. ") == "":
		return fmt.Errorf(`%s has no unit; write "%[1]sB", "%[1]sKiB" or "%[1]sMiB"`, text)
	}
	*s = Size(bytes)
	return nil
}
