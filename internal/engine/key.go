package engine

import (
	"fmt"

	"github.com/pluglane/pluglane/dedup"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// identify reads the job's key, id and time. If it cannot, it names the stage that failed.
func (p *program) identify(j *job) (stage string, err error) {
	if j.key = j.arrived.Key; j.key == nil {
		if stage, err := p.readKeyAndID(j); err != nil {
			return stage, err
		}
	}
	if id := j.message.ID(); p.idMarks != nil && len(id) > 0 {
		j.digest = dedup.Digest(id)
	}
	return layout.StageTime, p.readTime(j)
}

func (p *program) readKeyAndID(j *job) (stage string, err error) {
	key, err := p.keyOf(j.message)
	if err != nil {
		return layout.StageKey, err
	}
	if j.key = key; p.checkKey != nil {
		if err := p.checkKey(key, &j.arrived.Message); err != nil {
			return layout.StageKey, err
		}
	}
	if len(p.ID) > 0 {
		id, _, err := p.ID.Identity(j.message, key)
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
	if len(p.Key) == 0 {
		return []byte{}, nil
	}
	key, missing, err := plugs.Selectors(p.Key).Identity(message, nil)
	switch {
	case err != nil:
		return nil, err
	case key == nil && p.DefaultKey != "":
		return p.defaultKey(), nil
	case key == nil:
		return nil, noKey(message, missing)
	case len(key) > int(p.limits.KeySize):
		return nil, fmt.Errorf("the key is longer than the limit of %s (limits.key_size)", p.limits.KeySize)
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
