package hostabi

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/pluglane/pluglane/plugs"
)

// A part is what a selector names, of the things that only guests can select.
type part uint8

const (
	partMessage part = iota // for plugs.ParseSelector
	partState
	partTimer
	partError
	partFetch
	partScript
	// The rest are read-only.
	partResponse
	partConfig
	partTable
	partKey
	partLane
	partAttempt
	partNow
	partFired
)

var bodySelector = plugs.Selector{Kind: plugs.KindBody}

// longestSelector bounds the work of reading one. Names of state and timers have limits.key_size.
const longestSelector = 64 << 10

// resolve returns the part that a selector names and the name within it.
func (s *Session) resolve(selector []byte) (part part, name []byte) {
	s.Spend(len(selector))
	// The commonest come first, as these cost a fraction of the search for the dot and the switch.
	const state = "state."
	if len(selector) > len(state) && string(selector[:len(state)]) == state {
		s.inCall()
		return partState, selector[len(state):]
	} else if _, isMember := plugs.MemberSelector(selector); isMember {
		s.inCall()
		return partMessage, nil
	}
	return s.resolveOther(selector)
}

func (s *Session) resolveOther(selector []byte) (part part, name []byte) {
	head, name, dotted := bytes.Cut(selector, []byte{'.'})
	if !dotted {
		switch string(head) {
		case "error":
			return partError, nil
		case "now":
			return partNow, nil
		case "key":
			part = partKey
		case "lane":
			part = partLane
		case "attempt":
			part = partAttempt
		case "timer":
			part = partFired
		}
	} else if len(name) > 0 {
		switch string(head) {
		case "config":
			return partConfig, name
		case "script":
			if s.settings.Script != nil {
				return partScript, name
			}
		case "timer":
			part = partTimer
		case "table":
			part = partTable
		case "fetch":
			part = partFetch
		case "response":
			part = partResponse
		}
	}
	s.inCall()
	return part, name
}

// parse reads a selector of the message, and counts the work of finding a member.
func (s *Session) parse(text []byte) plugs.Selector {
	if len(text) > longestSelector {
		reject("the selector %.40q… is longer than %d bytes", text[:40], longestSelector)
	}
	selector, err := plugs.ParseSelector(text)
	if err != nil {
		reject("%w; a module also has state.NAME, timer.NAME, config.NAME, table.NAME.KEY, fetch.NAME, response.NAME, key, lane, attempt, now, timer and error", err)
	}
	if isMember(selector) {
		s.Spend(len(s.message.Body()))
	}
	return selector
}

func isMember(selector plugs.Selector) bool {
	return selector.Kind == plugs.KindMemberText || selector.Kind == plugs.KindMemberJSON
}

func (s *Session) get(selector []byte) (value []byte, found bool) {
	if string(selector) == "body" && s.message != nil {
		return s.message.Body(), true
	}
	part, name := s.resolve(selector)
	if part == partState {
		return s.state(name)
	} else if part != partMessage {
		return s.getOther(part, name)
	}
	value, found, err := s.message.Get(s.parse(selector))
	must(err)
	return value, found
}

func (s *Session) getOther(part part, name []byte) (value []byte, found bool) {
	var err error
	switch part {
	case partTimer:
		var due time.Time
		s.Spend(storeWork)
		due, found, err = s.attempt.Timer(name)
		value = s.decimal(due.UnixMilli())
	case partError:
		return s.reason, len(s.reason) > 0
	case partFetch:
		return s.http().requestPart(name)
	case partScript:
		return s.scriptPart(name)
	case partResponse:
		return s.http().responsePart(name)
	case partConfig:
		value, found = s.settings.Config[string(name)]
	case partTable:
		return s.row(name)
	case partKey:
		return s.attempt.Key(), true
	case partLane:
		return s.decimal(int64(s.attempt.Lane())), true
	case partAttempt:
		return s.decimal(int64(s.attempt.Number())), true
	case partNow:
		return s.decimal(s.now().UnixMilli()), true
	case partFired:
		value = s.attempt.FiredTimer()
		found = value != nil
	}
	must(err)
	return value, found
}

func (s *Session) set(selector, value []byte) {
	if string(selector) == "body" && s.message != nil {
		must(s.setBody(value))
		return
	}
	switch part, name := s.resolve(selector); part {
	case partMessage:
		s.setPart(s.parse(selector), value)
	case partState:
		s.setState(name, value)
	case partTimer:
		s.Spend(storeWork)
		must(s.attempt.SetTimer(name, s.now().Add(parseDelay(name, value))))
	case partError:
		s.setReason(value)
	case partFetch:
		s.setRequestPart(name, value)
	case partScript:
		s.setScriptPart(name, value)
	default:
		reject("%.80q is read-only", string(selector))
	}
}

func (s *Session) del(selector []byte) {
	switch part, name := s.resolve(selector); part {
	case partMessage:
		parsed := s.parse(selector)
		s.copying(s.message.Size())
		must(s.message.Delete(parsed))
	case partState:
		s.deleteState(name)
	case partTimer:
		s.Spend(storeWork)
		must(s.attempt.CancelTimer(name))
	case partError:
		s.setReason(nil)
	case partFetch:
		s.http().deleteRequestPart(name)
	default:
		reject("%.80q is read-only", string(selector))
	}
}

func (s *Session) decimal(number int64) []byte { return strconv.AppendInt(s.number[:0], number, 10) }

func (s *Session) state(name []byte) ([]byte, bool) {
	s.Spend(storeWork)
	value, found, err := s.attempt.State(name)
	must(err)
	return value, found
}

// row reads NAME.KEY, where the key is all that follows the first dot.
func (s *Session) row(name []byte) ([]byte, bool) {
	table, key, dotted := bytes.Cut(name, []byte{'.'})
	if !dotted {
		reject("table.%.80s names no row; write table.NAME.KEY", string(table))
	}
	row, found, err := s.attempt.Row(table, key)
	must(err)
	s.Spend(storeWork + len(row))
	return row, found
}

func (s *Session) setState(name, value []byte) {
	s.Spend(storeWork + len(value))
	must(s.attempt.SetState(name, value))
}

func (s *Session) deleteState(name []byte) {
	s.Spend(storeWork)
	must(s.attempt.DeleteState(name))
}

func parseDelay(name, text []byte) time.Duration {
	shown := string(text[:min(len(text), 64)])
	delay, err := time.ParseDuration(shown)
	millis, wrong := strconv.ParseFloat(shown, 64) // exact for every whole number that is a delay
	if wrong == nil && millis == math.Trunc(math.Abs(millis)) && millis <= float64(math.MaxInt64/time.Millisecond) && !strings.ContainsAny(shown, "xX_") {
		delay, err = time.Duration(millis)*time.Millisecond, nil
	}
	if err != nil || delay < 0 || len(shown) < len(text) {
		reject("timer.%.80s: %q is not a delay; write milliseconds, or a duration such as 30s", string(name), shown)
	}
	return delay
}
