package kafka

import (
	"fmt"

	"github.com/pluglane/pluglane/internal/connector"
)

// A way is how a group reads its topic.
type way string

const (
	plainly       way = "plain"         // it keeps no state
	directly      way = "direct"        // a key's state is with its partition of the topic
	repartitioned way = "repartitioned" // a key's state is with its partition of a topic of the group's own
)

const (
	changelogSuffix   = "-changelog"
	repartitionSuffix = "-repartition"
)

// wayFor returns the way that a route needs.
func (s *sourceSettings) wayFor(env *connector.Env) way {
	switch {
	case !env.Stateful:
		return plainly
	case s.Repartition || len(env.Key) == 0:
		return repartitioned
	case s.Partitioner != "" || len(env.Key) == 1 && env.Key[0].String() == recordKey.String():
		return directly
	}
	return repartitioned
}

// A placement says where each key's state is. It cannot change while there is any.
type placement struct {
	Way        way   `json:"way"`
	Partitions int32 `json:"partitions,omitzero"`
}

func (p placement) String() string {
	if p.Way == directly {
		return fmt.Sprintf("with the %d partitions of the topic", p.Partitions)
	}
	return fmt.Sprintf("in %d partitions, after repartitioning", p.Partitions)
}

const startAfresh = "name a new group, which builds its state from the start of the topic"

func (p placement) mustBe(was placement) error {
	if was == p {
		return nil
	}
	return connector.Fatal(fmt.Errorf("the group keeps its state %s, and would now look for it %s; "+
		"undo the change, or %s", was, p, startAfresh))
}
