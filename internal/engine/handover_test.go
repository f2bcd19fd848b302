package engine_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/pluglane/pluglane/plugs"
)

const (
	feeder = "[route.main]\nfrom = { type = 'test' }\nto = { type = 'route', name = 'fed' }\n"
	fed    = "[route.fed]\nkey = 'body.k'\nto = { type = 'test', name = 'fed' }\n"
)

func TestARouteThatComesBackDoesNotRepeatItsHandOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plug, stuck := failing()
		r := newDurableRig(t, map[string]plugs.Func{"m": plug})
		rest := fed + "handler = 'm'\nretry = { delay = '1m' }\n"
		r.start(feeder + rest + durable).send(`{"k":"stuck"}`)
		for _, file := range []string{rest + "from = { type = 'test' }\n", feeder + rest} {
			time.Sleep(time.Second)
			must(t, r.host.Reload(r.plan(file+durable)))
		}
		time.Sleep(time.Second)
		stuck.Store(false)
		r.finish()
		r.want("fed", `{"k":"stuck","count":1}`)
	})
}
