package builtin

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/pluglane/pluglane/internal/jsonscan"
	"github.com/pluglane/pluglane/plugs"
)

type set struct {
	To        plugs.Selector `toml:"to" required:"true" doc:"The part to set."`
	Value     any            `toml:"value" doc:"A constant: a string as its text, anything else as JSON. With from, it stands in for a part that is missing."`
	From      plugs.Selector `toml:"from" doc:"The part to copy. If it is missing and there is no value, the message is rejected."`
	IfPresent bool           `toml:"if_present" doc:"Leave a message that lacks the part as it is, so as to mask it without making it."`

	constant []byte
	sighting
}

func (s *set) Validate() (err error) {
	if s.Value == nil && s.From.IsZero() {
		return errors.New("needs a value or a from")
	}
	if s.Value == nil {
		return nil
	}
	if s.constant, err = constantText(s.Value); err != nil || s.To.Kind != plugs.KindMemberJSON {
		return err
	}
	if _, err := jsonscan.Check(s.constant, nil); err != nil {
		return fmt.Errorf("the value is %w; to write a string, set body.NAME", err)
	}
	return nil
}

func (s *set) NewPlug(Env) plugs.Plug {
	return change(func(message *plugs.Message) error {
		if s.IfPresent {
			_, found, err := message.Get(s.To)
			if s.note(found); !found {
				return err
			}
		}
		if !s.From.IsZero() {
			switch value, found, err := message.Get(s.From); {
			case err != nil:
				return err
			case found:
				return message.Set(s.To, value)
			case s.Value == nil:
				return fmt.Errorf("the message has no %s", s.From)
			}
		}
		return message.Set(s.To, s.constant)
	})
}

func (s *set) NeverFound() []plugs.Selector { return s.neverFound(s.To) }

// constantText gives a TOML value as a selector would give it.
func constantText(value any) ([]byte, error) {
	if text, ok := value.(string); ok {
		return []byte(text), nil
	}
	return json.Marshal(value, json.Deterministic(true))
}
