package hostabi

import (
	"github.com/pluglane/pluglane/plugs"
)

// arenaShare is how much one call may copy into the message's arena. A short header keeps a whole
// chunk of an arena alive, so a guest could otherwise hold a chunk for each header that it sets.
const arenaShare = 4 << 20

// copying counts bytes that are about to be copied into the message.
func (s *Session) copying(size int) {
	s.Spend(size)
	if s.copied += size; s.copied > arenaShare {
		s.message.UseArena(nil)
	}
}

// setBody is setPart for the body, which has only its own size to keep to.
func (s *Session) setBody(body []byte) error {
	if limits := s.attempt.Limits(); len(body) > int(limits.MessageSize) {
		return limits.TooLarge(len(body))
	}
	s.copying(len(body))
	copied := s.message.Buffer(len(body))
	for ; len(body) > workPerReading; body = body[workPerReading:] {
		copied = append(copied, body[:workPerReading]...)
		s.CheckTime()
	}
	s.message.SetBody(append(copied, body...))
	return nil
}

// passWith makes the output of a call that has returned into the body.
func (s *Session) passWith(body []byte) (plugs.Verdict, error) {
	if limits := s.attempt.Limits(); len(body) > int(limits.MessageSize) {
		return plugs.Reject, limits.TooLarge(len(body))
	}
	return plugs.PassOrReject(s.message.Set(bodySelector, body))
}

// setPart refuses a value that is too large before it copies it.
func (s *Session) setPart(selector plugs.Selector, value []byte) {
	limits, size := s.attempt.Limits(), len(value)
	if selector.Kind == plugs.KindMemberText && size <= int(limits.MessageSize) {
		size = s.quotedSize(value, int(limits.MessageSize))
	}
	switch {
	case isMember(selector) && size > int(limits.MessageSize):
		must(limits.TooLarge(size))
	case !isMember(selector) && size > int(limits.HeaderSize):
		reject("%.80s has more than %s (limits.header_size)", selector, limits.HeaderSize)
	}
	s.copying(size + s.message.Size())
	must(s.message.Set(selector, value))
	must(limits.Check(s.message))
}

// quotedSize is the least that text takes as a JSON string, or its length if it is sure to fit in limit.
func (s *Session) quotedSize(text []byte, limit int) int {
	const longestEscape = len(`\u0000`)
	size := len(text)
	if size*longestEscape <= limit {
		return size
	}
	s.Spend(size)
	for _, b := range text {
		if b < '\b' || b > '\r' && b < ' ' || b == '\v' {
			size += longestEscape - 1
		}
	}
	return size
}
