package engine

import (
	"fmt"

	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// identify reads the job's key and id. If it cannot, it names the stage that failed.
func (p *program) identify(j *job) (stage string, err error) {
	key, err := p.keyOf(j.message)
	if err != nil {
		return layout.StageKey, err
	}
	if j.key = key; p.checkKey != nil {
		if err := p.checkKey(key, &j.arrived.Message); err != nil {
			return layout.StageKey, err
		}
	}
	if !p.ID.IsZero() {
		id, err := j.message.Identity(p.ID)
		if err != nil {
			return layout.StageID, err
		}
		if len(id) > 0 {
			j.message.SetID(id)
		}
	}
	return "", nil
}

func (p *program) keyOf(message *plugs.Message) ([]byte, error) {
	key := []byte{}
	for i, selector := range p.Key {
		part, err := message.Identity(selector)
		switch {
		case err != nil:
			return nil, err
		case len(part) == 0 && p.DefaultKey != "":
			return p.defaultKey(), nil
		case len(part) == 0:
			return nil, noKey(message, selector)
		case len(key)+len(part) > int(p.limits.KeySize):
			return nil, fmt.Errorf("the key is longer than the limit of %s (limits.key_size)", p.limits.KeySize)
		case len(p.Key) == 1:
			return part, nil
		}
		if key = append(message.Buffer(len(key)+2*len(part)+1), key...); i > 0 {
			key = append(key, '|')
		}
		for _, c := range part {
			if c == '|' || c == '\\' {
				key = append(key, '\\')
			}
			key = append(key, c)
		}
	}
	return key, nil
}

func noKey(message *plugs.Message, selector plugs.Selector) error {
	advice := "and the route has no default_key"
	has := func(member string) bool {
		_, found, _ := message.Get(plugs.MustSelector(member))
		return found
	}
	if has("json.fields") && has("json.body") {
		advice = "as the body is an envelope; put unwrap in prepare"
	}
	return fmt.Errorf("the message has no key: %s is missing, empty or null, %s", selector, advice)
}
